"""Picking the wanted columns by their names, from rows below a header or from Arrow data."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..errors import BenchError
from .catalog import fold
from .sheet import Sheet, count, listing

HEADER_SEARCH_ROWS = 50


class MissingColumn(BenchError):
    def __init__(self, origin: str, column: str, present: Sequence[str]) -> None:
        super().__init__(
            f"{origin} has no column {column!r} (found: {listing(present)}). Name the columns with "
            "--text-column and --label-column, or text_columns and label_column in a grid file"
        )
        self.column = column


def find_column(origin: str, header: Sequence[str], column: str) -> int | None:
    """The position of `column`. Case and surrounding space count only to settle a tie."""
    matches = [position for position, name in enumerate(header) if fold(name) == fold(column)]
    if len(matches) > 1:
        matches = [position for position in matches if header[position] == column]
        if len(matches) != 1:
            raise BenchError(f"{origin} has more than one column named {column!r}: rename or remove one")
    return matches[0] if matches else None


def find_columns(origin: str, header: Sequence[str], columns: Sequence[str]) -> list[int]:
    positions = [find_column(origin, header, column) for column in columns]
    if None in positions:
        raise MissingColumn(origin, columns[positions.index(None)], header)
    return [position for position in positions if position is not None]


def named(header: list[str]) -> list[str]:
    """The header without the unnamed columns at its end."""
    return header[: max((width for width, name in enumerate(header, 1) if name.strip()), default=0)]


def header_score(cells: list[str], columns: Sequence[str]) -> tuple[int, bool]:
    """The header is the row that names most of the columns. Failing that, a title has only one cell."""
    return len(set(map(fold, columns)).intersection(map(fold, cells))), len(named(cells)) > 1


def read_rows(
    origin: str, unit: str, header: list[str], body: Iterable[tuple[int, list[str]]], columns: Sequence[str]
) -> Sheet:
    """`body` is the numbered rows below the header, without the empty ones."""
    header = named(header)
    positions = find_columns(origin, header, columns)
    names = [fold(column) for column in columns]
    sheet = Sheet(origin, unit=unit)
    repeated_headers = 0
    for number, cells in body:
        row = [cells[position] for position in positions]
        if fold(row[-1]) == names[-1] and [fold(cell.lstrip("\ufeff")) for cell in row] == names:
            repeated_headers += 1  # files joined end to end
        else:
            sheet.rows.append(row)
            sheet.numbers.append(number)
            sheet.overflowing += any(map(str.strip, cells[len(header) :]))
    if repeated_headers:
        sheet.notes.append(f"{origin}: {count(repeated_headers, 'repeated header')} skipped")
    if sheet.overflowing:  # it may be the rest of a text that lacked its quotes
        sheet.notes.append(f"{origin}: text in unnamed columns ignored in {count(sheet.overflowing, 'row')}")
    return sheet


def read_arrow(origin: str, schema: Any, select: Callable[[list[str]], Any], columns: Sequence[str]) -> Sheet:
    names = [schema.names[position] for position in find_columns(origin, schema.names, columns)]
    content = select(names)
    rows = zip(*(content[name].to_pylist() for name in names), strict=True)
    # Data written by `datasets` carries the class names with it.
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    label_feature = metadata.get("info", {}).get("features", {}).get(names[-1])
    class_names = label_feature.get("names", ()) if isinstance(label_feature, dict) else ()
    return Sheet(origin, list(rows), class_names=tuple(class_names))
