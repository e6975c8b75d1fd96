"""The secondary tables, which keep the main ones uncrowded."""

import numpy as np

from .layout import NOTHING, Table, accuracy, measure_name, number, upper_limit
from .ranking import Board, Comparison
from .scores import COMPLETE, INCONCLUSIVE
from .statistics import estimate


def detail_tables(board: Board) -> list[Table]:
    tables = [
        comparison_table(board.comparisons, f"on {board.dataset}"),
        _attack_table(board),
        _class_table(board),
        _defense_table(board),
    ]
    return [table for table in tables if table.rows]


def comparison_table(comparisons: list[Comparison], scope: str) -> Table:
    rows = [
        [
            item.first,
            item.second,
            measure_name(item.attack),
            f"{item.difference:+.1f}",
            "<0.001" if item.p < 0.001 else number(item.p, 3),
            "tied" if item.tied else "better" if item.difference > 0 else "worse",
        ]
        for item in comparisons
    ]
    columns = ["Defense", "Against", "Measure", "Difference", "p", "Verdict"]
    note = "Differences are in points. Each p is two-sided and Holm-corrected over this table."
    return Table(f"Paired tests {scope}", columns, rows, 3, notes=[note])


def _attack_table(board: Board) -> Table:
    columns = ["Defense", "Attack", "Accuracy", "Success rate", "Words changed", "Similarity"]
    columns += ["Out of queries", "Overruled"] + ["Contradicting"] * board.has_meaning_check
    rows = []
    for name, defense in board.scores.items():
        for attack in defense.attacks_that_are(COMPLETE, INCONCLUSIVE):
            score = defense.attacks[attack]
            details = score.details
            row = [
                name,
                attack,
                accuracy(score.accuracy, upper_limit(score.at_most)),
                number(details.success_rate),
            ]
            row += [number(details.words_changed), number(details.similarity, 3)]
            row += [number(details.out_of_queries), number(details.overruled)]
            if board.has_meaning_check:
                row.append(number(details.contradicting) if score.meaning_checked else "not checked")
            rows.append(row)
    note = (
        "All but similarity are in percent. Success rate, out of queries and overruled (by the referee) are "
        "shares of the examples that were right before the attack. Words changed and similarity "
        "are means over the successes."
    )
    return Table(f"Attacks on {board.dataset}", columns, rows, 2, notes=[note])


def _class_table(board: Board) -> Table:
    class_names = dict(enumerate(board.facts.get("labels") or []))
    rows = []
    for name, score in board.scores.items():
        if score.labels is None:
            continue
        matrices = [score.correct, *(score.survived_under(measure) for measure in board.measures)]
        for label in np.unique(score.labels).tolist():
            members = score.labels == label
            entries = [NOTHING if hits is None else accuracy(estimate(hits[:, members])) for hits in matrices]
            rows.append([name, str(class_names.get(label, label)), str(members.sum()), *entries])
    columns = ["Defense", "Class", "Examples", "Clean", *map(measure_name, board.measures)]
    return Table(f"Accuracy per class on {board.dataset}", columns, rows, 2)


def _defense_table(board: Board) -> Table:
    rows = [
        [name, ", ".join(str(row.seed) for row in score.rows), number(score.train_seconds, missing=NOTHING)]
        for name, score in board.scores.items()
    ]
    return Table(f"Defenses on {board.dataset}", ["Defense", "Seeds", "Training seconds per seed"], rows, 2)
