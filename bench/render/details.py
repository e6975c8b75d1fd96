"""The secondary tables, which keep the main ones uncrowded. Each covers all the boards of one dataset."""

from ..metrics.columns import COLUMNS
from ..metrics.ranking import Board, Comparison
from ..metrics.scores import COMPLETE, INCONCLUSIVE
from ..records.manifest import TRANSFER
from .content import NOTHING, Table, accuracy, measure_name, number, p_value, points, upper_limit


def detail_tables(boards: list[Board]) -> list[Table]:
    tests = comparison_table([(board, board.comparisons) for board in boards], f"on {boards[0].dataset}")
    tables = (
        tests,
        _attack_table(boards),
        _meaning_table(boards),
        _class_table(boards),
        _defense_table(boards),
        _stage_table(boards[0]),
    )
    return [table for table in tables if table.rows]


def query_table(boards: list[Board]) -> Table:
    searches = [(board, attack) for board in boards for attack in board.attacks if attack != TRANSFER]
    rows = [
        [
            name,
            *(
                number(board.scores[name].attacks[at].details["queries"], 1, NOTHING)
                for board, at in searches
            ),
        ]
        for name in boards[0].grid_order
    ]
    note = "The mean number of texts that an attack tried on an example that was right before it."
    return Table(
        f"Queries on {boards[0].dataset}", ["Defense", *(at for _, at in searches)], rows, notes=[note]
    )


def comparison_table(comparisons: list[tuple[Board, list[Comparison]]], scope: str) -> Table:
    rows = []
    for board, item in ((board, item) for board, items in comparisons for item in items):
        lead, measure = item.lead, measure_name(board, item.attack)
        verdict = "tied" if lead.is_tie else "better" if lead.value > 0 else "worse"
        rows.append([item.first, item.second, measure, points(lead), p_value(lead.p), verdict])
    columns = ["Defense", "Against", "Measure", "Difference", "p", "Verdict"]
    note = (
        "Differences are in points, each with its own 95% interval. Each p is two-sided, and corrected by "
        "Holm's method for the number of tests behind its leaderboard. Tied means that p is 0.05 or more."
    )
    return Table(f"Paired tests {scope}", columns, rows, 3, notes=[note])


def _attack_table(boards: list[Board]) -> Table:
    shown = {name: column for name, column in COLUMNS.items() if column.heading}
    columns = ["Defense", "Attack", boards[0].noun, *(str(column.heading) for column in shown.values())]
    has_meaning_check, rows = any(board.has_meaning_check for board in boards), []
    for name, defense in ((name, board.scores[name]) for name in boards[0].grid_order for board in boards):
        for attack in defense.attacks_that_are(COMPLETE, INCONCLUSIVE):
            score = defense.attacks[attack]
            row = [name, attack, accuracy(score.accuracy, upper_limit(score.at_most))]
            row += [number(score.details[key], column.digits) for key, column in shown.items()]
            if has_meaning_check:
                row.append(number(score.details["contradicting"]) if score.meaning_checked else "not checked")
            rows.append(row)
    note = (
        "All but similarity are in percent, and ± is the standard deviation over seeds. Success rate, out of "
        "queries and overruled (the attack's text broke a limit) are shares of the examples that were right "
        "before the attack. Words changed and similarity (a cosine) are means over the successes."
    )
    if has_meaning_check:
        columns.append("Contradicting")
        note += (
            " Contradicting is the share of them that an inference model reads as contradicting the original."
        )
    return Table(f"Attacks on {boards[0].dataset}", columns, rows, 2, notes=[note])


def _meaning_table(boards: list[Board]) -> Table:
    """For a protocol that has a worst case and no meaning gate."""
    rows = [
        [name, accuracy(score.worst_case), accuracy(score.worst_case_by_meaning)]
        for board in boards
        if board.has_meaning_check and board.has_worst_case and not (board.has_gate or board.ranked_at)
        for name, score in board.scores.items()
    ]
    note = (
        "The last column excuses contradicting successes. It is optimistic, since the search stopped there."
    )
    columns = ["Defense", "Worst case", "Without contradictions"]
    return Table(f"Meaning check on {boards[0].dataset}", columns, rows, notes=[note])


def _class_table(boards: list[Board]) -> Table:
    class_names = dict(enumerate(boards[0].facts.labels))
    rows: list[list[str]] = []
    measures: list[list[str | None]] = [[None] if board.ranked_at else board.measures for board in boards]
    for name in boards[0].grid_order:
        lines: dict[int, list[str]] = {}
        for board, own in zip(boards, measures, strict=True):
            for label, examples, (clean, *attacked) in board.scores[name].by_class(own):
                start = [name, class_names.get(label, str(label)), str(examples), accuracy(clean)]
                lines.setdefault(label, start).extend(map(accuracy, attacked))
        rows += lines.values()
    columns = ["Defense", "Class", "Examples", "Clean"]
    columns += [
        measure_name(board, each) for board, own in zip(boards, measures, strict=True) for each in own
    ]
    whole = [
        row for row in rows if len(row) == len(columns) and not boards[0].is_evasion
    ]  # a threat model may judge no text of a class
    return Table(f"Accuracy per class on {boards[0].dataset}", columns, whole, 2)


def _defense_table(boards: list[Board]) -> Table:
    rows = [
        [name, ", ".join(str(row.seed) for row in score.rows), number(score.train_seconds, missing=NOTHING)]
        for name, score in boards[0].scores.items()
    ]
    return Table(
        f"Defenses on {boards[0].dataset}", ["Defense", "Seed numbers", "Training seconds per seed"], rows, 2
    )


def _stage_table(board: Board) -> Table:
    rows = []
    for row in (row for name in board.grid_order for row in board.scores[name].rows):
        for stage in row.stages or ():
            used, kept = stage.settings, stage.kept_epoch - 1
            rates = dict.fromkeys(filter(None, [used["learning_rate"], used["head_learning_rate"]]))
            rows.append(
                [
                    *(row.defense, str(row.seed), stage.name),
                    *(f"{stage.examples:,}", f"{stage.trained_weights:,}"),
                    ", head ".join(f"{rate:g}" for rate in rates),
                    f"{stage.kept_epoch} of {used['epochs']}",
                    number(stage.losses[kept][-1], 3, NOTHING),
                    ", attacked ".join(
                        number(each[kept])
                        for each in (stage.dev_accuracy, stage.attacked_dev_accuracy)
                        if each
                    ),
                ]
            )
    columns = ["Defense", "Seed", "Stage", "Examples", "Trained weights", "Learning rate", "Kept epoch"]
    note = (
        "Loss and dev accuracy are those at the end of the kept epoch. The loss is whatever the defense "
        "minimises, so it cannot be compared between rows."
    )
    return Table(f"Training on {board.dataset}", [*columns, "Loss", "Dev accuracy"], rows, 3, notes=[note])
