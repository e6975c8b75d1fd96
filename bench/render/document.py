"""Puts the tables, pictures and notes of a report in order."""

from collections.abc import Callable

from ..metrics.ranking import Board, Overall, grouped
from ..records.loaded import Results
from .content import Picture, Section
from .details import comparison_table, detail_tables, query_table
from .filters import filter_tables
from .leaderboard import main_table, overall_table, reading_notes
from .papers import paper_notes
from .published import published_section
from .setup_notes import dataset_notes, setup_notes


def title(results: Results) -> str:
    return "Leaderboard: " + ", ".join(dict.fromkeys(run.grid for run in results.runs))


def sections(
    results: Results, boards: list[Board], draw: Callable[[list[Board]], list[Picture]]
) -> list[Section]:
    across = Section("Overall")
    for group in grouped(boards, "threat").values():
        if len(group) > 1 and group[0].has_worst_case:
            overall = Overall(group, results.baseline)
            across.main.append(overall_table(results, group, overall))
            if overall.comparisons:
                across.details.append(comparison_table([(group[0], overall.comparisons)], "across datasets"))
    parts = [across] if across.main else []
    for dataset, group in grouped(boards, "dataset").items():
        tables, said = [main_table(results, board) for board in group], set[str]()
        for table in tables:
            table.flags = [flag for flag in table.flags if flag not in said]
            said.update(table.flags)
        notes = reading_notes(results, group) + dataset_notes(results, group)
        parts.append(
            Section(
                dataset,
                [*tables, *filter_tables(group), query_table(group)],
                draw(group),
                detail_tables(group),
                notes,
            )
        )
    if results.published_tables and boards:
        parts.append(published_section(results, boards))
    if papers := paper_notes(results):
        parts.append(Section("Papers", notes=papers))
    return [*parts, Section("Set-up", notes=setup_notes(results, boards))]
