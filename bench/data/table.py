"""What every reader returns: the wanted columns of one split, not yet interpreted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import BenchError
from .catalog import fold

MAX_TEXT_CHARACTERS = 50_000


@dataclass
class Table:
    origin: str  # how messages name it: a file's name, never its path
    rows: list[Sequence[Any]] = field(default_factory=list)  # the texts, then the label
    lines: list[int] = field(default_factory=list)  # where each row starts, in a text file
    class_names: tuple[str, ...] = ()  # if the source declares them
    notes: list[str] = field(default_factory=list)
    revision: str | None = None  # if it came from the Hub

    def place(self, row: int) -> str:
        return f"{self.origin}, line {self.lines[row]}" if self.lines else f"{self.origin}, row {row + 1}"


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
    positions = []
    for column in columns:
        position = find_column(origin, header, column)
        if position is None:
            raise MissingColumn(origin, column, header)
        positions.append(position)
    return positions


def is_blank(value: object) -> bool:
    """Only an empty cell is blank: "NA" and "null" are texts. NaN is how pandas writes an empty cell."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or value != value


def lacks_text(row: Sequence[Any]) -> bool:
    return any(map(is_blank, row[:-1]))


def excerpt(value: object, limit: int = 40) -> str:
    shown = repr(value)
    return shown if len(shown) <= limit else f"{shown[:limit]}..."


def listing(values: Sequence[object], limit: int = 12) -> str:
    shown = ", ".join(excerpt(value) for value in values[:limit]) or "none"
    return shown if len(values) <= limit else f"{shown}, ..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
