"""The secondary tables, which keep the main ones uncrowded."""

from ..metrics.columns import COLUMNS
from ..metrics.ranking import Board, Comparison
from ..metrics.scores import COMPLETE, INCONCLUSIVE
from .content import NOTHING, Table, accuracy, measure_name, number, upper_limit


def detail_tables(board: Board) -> list[Table]:
    tests = comparison_table(board.comparisons, f"on {board.dataset}")
    tables = tests, _attack_table(board), _class_table(board), _defense_table(board)
    return [table for table in tables if table.rows]


def comparison_table(comparisons: list[Comparison], scope: str) -> Table:
    rows = []
    for item in comparisons:
        p, points = "<0.001" if item.p < 0.001 else number(item.p, 3), f"{item.difference:+.1f}"
        verdict = "tied" if item.tied else "better" if item.difference > 0 else "worse"
        rows.append([item.first, item.second, measure_name(item.attack), points, p, verdict])
    columns = ["Defense", "Against", "Measure", "Difference", "p", "Verdict"]
    note = "Differences are in points. Each p is two-sided and Holm-corrected over this table."
    return Table(f"Paired tests {scope}", columns, rows, 3, notes=[note])


def _attack_table(board: Board) -> Table:
    shown = {name: column for name, column in COLUMNS.items() if column.heading}
    columns = ["Defense", "Attack", "Accuracy", *(str(column.heading) for column in shown.values())]
    columns += ["Contradicting"] * board.has_meaning_check
    rows = []
    for name, defense in board.scores.items():
        for attack in defense.attacks_that_are(COMPLETE, INCONCLUSIVE):
            score = defense.attacks[attack]
            row = [name, attack, accuracy(score.accuracy, upper_limit(score.at_most))]
            row += [number(score.details[key], column.digits) for key, column in shown.items()]
            if board.has_meaning_check:
                row.append(number(score.details["contradicting"]) if score.meaning_checked else "not checked")
            rows.append(row)
    note = (
        "All but similarity are in percent. Success rate, out of queries and overruled (by the referee) are "
        "shares of the examples that were right before the attack. Words changed and similarity "
        "are means over the successes."
    )
    return Table(f"Attacks on {board.dataset}", columns, rows, 2, notes=[note])


def _class_table(board: Board) -> Table:
    class_names = dict(enumerate(board.facts.labels))
    rows = [
        [name, class_names.get(label, str(label)), str(examples), *map(accuracy, estimates)]
        for name, score in board.scores.items()
        for label, examples, estimates in score.by_class(board.measures)
    ]
    columns = ["Defense", "Class", "Examples", "Clean", *map(measure_name, board.measures)]
    return Table(f"Accuracy per class on {board.dataset}", columns, rows, 2)


def _defense_table(board: Board) -> Table:
    rows = [
        [name, ", ".join(str(row.seed) for row in score.rows), number(score.train_seconds, missing=NOTHING)]
        for name, score in board.scores.items()
    ]
    return Table(f"Defenses on {board.dataset}", ["Defense", "Seeds", "Training seconds per seed"], rows, 2)
