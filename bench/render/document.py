"""Puts the tables, pictures and notes of a report in order."""

from collections.abc import Callable

from ..metrics.ranking import Board, Overall
from ..records.loaded import Results
from .content import Picture, Section
from .details import comparison_table, detail_tables
from .leaderboard import dataset_table, overall_table
from .published import published_section
from .setup_notes import run_notes, training_notes


def title(results: Results) -> str:
    return "Leaderboard: " + ", ".join(dict.fromkeys(run.grid for run in results.runs))


def sections(results: Results, boards: list[Board], draw: Callable[[Board], list[Picture]]) -> list[Section]:
    parts = []
    if len(boards) > 1 and boards[0].has_worst_case:
        overall = Overall(boards, results.baseline)
        tests = [comparison_table(overall.comparisons, "across datasets")] if overall.comparisons else []
        parts.append(Section("Overall", overall_table(results, boards, overall), details=tests))
    for board in boards:
        main = dataset_table(results, board)
        parts.append(Section(board.dataset, main, draw(board), detail_tables(board), training_notes(board)))
    if results.published_tables and boards:
        parts.append(published_section(results, boards))
    return [*parts, Section("Set-up", notes=run_notes(results))]
