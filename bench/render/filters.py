"""The tables for a user's own models: thresholds, what an attack found, and what got worse."""

from collections import Counter

from ..metrics.gate import changes
from ..metrics.ranking import Board
from .content import NOTHING, Table, p_value, points

MAX_IDS = 12


def filter_tables(boards: list[Board]) -> list[Table]:
    findings = [_findings_table(board, attack) for board in boards for attack in board.attacks]
    tables = [*findings, _threshold_table(boards[0]), _change_table(boards)]
    return [table for table in tables if table.rows]


def _threshold_table(board: Board) -> Table:
    rows, has_seeds = [], any(len(score.rows) > 1 for score in board.scores.values())
    for row in (row for name in board.grid_order for row in board.scores[name].rows):
        if (audit := row.audit) and (audit.other_rows or audit.threshold is not None):
            counted = f"{audit.false_positives:,} of {audit.other_rows:,}" if audit.other_rows else NOTHING
            threshold = "its own" if audit.threshold is None else f"{audit.threshold:.6g}"
            rows.append([row.defense + f", seed {row.seed}" * has_seeds, threshold, counted])
    rate = board.facts.goal and board.facts.goal.false_positive_rate
    note = "A false positive is a row of another class that is flagged."
    note += (
        f" Each threshold was set on these rows, so that at most {100 * rate:g}% of them are." if rate else ""
    )
    return Table(
        f"Thresholds on {board.dataset}", ["Defense", "Threshold", "False positives"], rows, notes=[note]
    )


def _findings_table(board: Board, attack: str) -> Table:
    counts: dict[tuple[str, str], Counter[str]] = {}
    for row in (row for name in board.grid_order for row in board.scores[name].rows if attack in row.cells):
        for question, answers in row.cells[attack].findings.items():
            counts.setdefault((row.defense, question), Counter()).update(answers)
    columns = sorted({answer for each in counts.values() for answer in each})
    rows = [[*key, *(f"{each[answer]:,}" for answer in columns)] for key, each in counts.items()]
    headings = ["Defense", "Tried", *(answer.capitalize() for answer in columns)]
    note = "Counts of the examples that were right before the attack."
    return Table(f"What {attack} found on {board.dataset}", headings, rows, 2, notes=[note])


def _change_table(boards: list[Board]) -> Table:
    first, rows = boards[0], []
    for each in changes(boards) if first.has_given_baseline else ():
        rows.append([each.row, each.measure, points(each.lead), p_value(each.lead.p), _ids(each.worse)])
    note = (
        "Differences are in points, with 95% intervals. Each p is that of a paired test, corrected for this "
        "table's size. An id is a row's number in the data, from 0. leaderboard.csv lists them all."
    )
    columns = ["Defense", "Measure", "Difference", "p", "Examples that got worse"]
    return Table(f"Changes from {first.baseline} on {first.dataset}", columns, rows, 2, notes=[note])


def _ids(ids: list[int]) -> str:
    rest = f" and {len(ids) - MAX_IDS:,} more" if len(ids) > MAX_IDS else ""
    return f"ids {', '.join(map(str, ids[:MAX_IDS]))}{rest}" if ids else "none"
