"""What every reader returns: the wanted columns of one split."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

from ..errors import BenchError
from .catalog import fold

MAX_TEXT_CHARACTERS = 50_000
NUMBER = re.compile(r"[+-]?(\d{1,18}([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,2})?")

Label = int | str
"""A label as it is compared: a whole number, or a word in lower case."""


@dataclass
class Sheet:
    origin: str  # how messages name it: a file's name, never its path
    rows: list[Sequence[Any]] = field(default_factory=list)  # the texts, then the label
    unit: str = "row"  # what `numbers` counts
    numbers: list[int] = field(default_factory=list)  # where each row starts; empty: at 1, 2, 3...
    class_names: tuple[str, ...] = ()  # if the source declares them
    notes: list[str] = field(default_factory=list)
    revision: str | None = None  # if it came from the Hub
    split: str | None = None  # if its source has splits
    overflowing: int = 0  # rows with text in the unnamed columns after the last named one

    def place(self, row: int) -> str:
        return f"{self.origin}, {self.unit} {self.numbers[row] if self.numbers else row + 1}"

    @cached_property
    def labels(self) -> list[Label | None]:
        """One for each row. None if it has no label or no text, as a spreadsheet's total adds no class."""
        values = [None if lacks_text(row) else row[-1] for row in self.rows]
        parsed: dict[str, Label | None] = {}  # by repr, since lists cannot be hashed and True equals 1
        for index, value in enumerate(values):
            if repr(value) not in parsed:
                parsed[repr(value)] = None if is_blank(value) else parse_label(value, self.place(index))
        return [parsed[repr(value)] for value in values]


SplitReaders = dict[str, Callable[[], Sheet]]  # a reader for each split, so that only those in use are read


def parse_label(value: object, place: str) -> Label:
    word = fold(str(value)).replace("\N{MINUS SIGN}", "-")
    if isinstance(value, list | dict) or (word.startswith("[") and word.endswith("]")):
        raise BenchError(f"{place}: the label {excerpt(value)} is a list, but each row must have one class")
    if not NUMBER.fullmatch(word):
        return word.rstrip(".") or word
    number = Decimal(word.replace(",", "."))
    if number != int(number):
        raise BenchError(f"{place}: the label {excerpt(value)} is not a class: use whole numbers or words")
    return int(number)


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
