"""The main tables and a few examples, on standard output."""

from collections.abc import Iterator

import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ..metrics.ranking import make_boards, with_baseline
from ..printing import printable
from ..records.loaded import Results
from . import document
from .content import Bold, Table
from .examples import Piece, example_sources, first_successes

MAX_WIDTH = 100
COLUMN_GAP = 2
MAX_COLUMN_WIDTH = 32


def print_leaderboard(results: Results, baseline: str | None = None) -> None:
    """Prints each main table, with its flags and notes."""
    results, console = with_baseline(results, baseline), _console()
    said: set[str] = set()

    def note(lines: list[str]) -> None:
        for line in (line for line in lines if line not in said):
            console.print(_text(line, "dim"))
        said.update(lines)

    for section in document.sections(results, make_boards(results), draw=lambda boards: []):
        for table in section.main:
            console.print()
            console.print(_text(table.title, "bold"))
            for columns in _column_groups(table, console.width):
                console.print(_grid(table, columns))
            for flag in table.flags:
                console.print(_text(f"! {flag}", "yellow"))
            note(table.notes)
        if section.main and section.notes:
            console.print()
            note(section.notes)


def print_examples(results: Results, count: int) -> None:
    """Prints up to `count` successes, spread over the cells. Without colour, edits are in [[brackets]]."""
    console = _console()
    sources = example_sources(results)
    shares, available = [0] * len(sources), [source.successes for source in sources]
    for _ in range(count):
        open_places = [place for place, share in enumerate(shares) if share < available[place]]
        if not open_places:
            break
        shares[min(open_places, key=shares.__getitem__)] += 1
    coloured = console.color_system is not None and not console.no_color
    for source, share in zip(sources, shares, strict=True):
        for example in first_successes(results, source, share):
            console.print()
            console.print(_text(source.title, "bold"), soft_wrap=True)
            console.print(_text(example.summary, "dim"), soft_wrap=True)
            for before, after in example.fields:
                edited = [("- ", before, "red"), ("+ ", after, "green")]
                for sign, spans, colour in [("  ", before, "")] if before == after else edited:
                    console.print(Text(sign) + _marked(spans, colour if coloured else None), soft_wrap=True)


def _console() -> Console:
    console = Console()
    return Console(width=min(console.width, MAX_WIDTH) if console.is_terminal else MAX_WIDTH)


def _text(text: str, style: str = "") -> Text:
    """Rich reads no markup in a Text."""
    return Text(printable(text), style)


def _marked(spans: list[Piece], colour: str | None) -> Text:
    def edit(text: str) -> Text:
        return _text(text, f"bold underline {colour}") if colour else _text(f"[[{text}]]")

    return Text().join(edit(span.text) if span.edited else _text(span.text) for span in spans)


def _width(table: Table, column: int) -> int:
    pieces = [table.columns[column], *(row[column] for row in table.rows)]
    return min(MAX_COLUMN_WIDTH, max(cell_len(printable(piece)) for piece in pieces))


def _column_groups(table: Table, width: int) -> Iterator[list[int]]:
    """A table that is too wide goes in parts, each with the columns that name its rows."""
    keys = list(range(table.key_columns))
    group = keys
    for column in range(table.key_columns, len(table.columns)):
        if (
            group != keys
            and sum(_width(table, c) + COLUMN_GAP for c in [*group, column]) > width + COLUMN_GAP
        ):
            yield group
            group = keys
        group = [*group, column]
    yield group


def _grid(table: Table, columns: list[int]) -> rich.table.Table:
    grid = rich.table.Table(box=None, pad_edge=False, header_style="underline")
    for column in columns:
        grid.add_column(
            _text(table.columns[column]),
            justify="right" if table.is_numeric(column) else "left",
            width=_width(table, column),
            overflow="fold",
        )
    for row in table.rows:
        grid.add_row(*(_text(row[c], "bold" if isinstance(row[c], Bold) else "") for c in columns))
    return grid
