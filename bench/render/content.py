"""The one model of a report's content, which every format renders."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..metrics.ranking import Board
from ..metrics.statistics import Difference, Estimate

NOTHING = "–"
UNDEFINED = "n/a"


class Bold(str):
    """A table's entry that a paired test puts ahead of the rest of its column."""


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]  # plain text: each format escapes it
    key_columns: int = 1  # how many leading columns say what a row is
    flags: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def is_numeric(self, column: int) -> bool:
        return column >= self.key_columns and any(
            row[column].lstrip("+-<≤ ")[:1].isdigit() for row in self.rows
        )


class Picture(NamedTuple):
    file_name: str
    caption: str
    png: bytes


@dataclass
class Section:
    title: str
    main: list[Table] = field(default_factory=list)  # these and `notes` are also printed in the terminal
    pictures: list[Picture] = field(default_factory=list)
    details: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def number(value: float | None, digits: int = 1, missing: str = UNDEFINED) -> str:
    return missing if value is None else f"{value:.{digits}f}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else number(p, 3)


def accuracy(estimate: Estimate | None, missing: str = NOTHING, interval: bool = True) -> str:
    if estimate is None:
        return missing
    if not interval:
        return number(estimate.value)
    spread = "" if estimate.spread is None else f" ± {estimate.spread:.1f}"
    return f"{estimate.value:.1f}{spread} ({estimate.low:.1f}–{estimate.high:.1f})"


def points(lead: Difference) -> str:
    return f"{lead.value:+z.1f} ({lead.low:+z.1f} to {lead.high:+z.1f})"


def upper_limit(value: float | None, missing: str = NOTHING) -> str:
    """What stands in place of an accuracy that is inconclusive."""
    return missing if value is None else f"≤ {value:.1f}"


def edits_name(count: int) -> str:
    return f"{count} edit{'s' * (count != 1)}"


def measure_name(board: Board, attack: str | None) -> str:
    return attack or (f"{board.threat}, {edits_name(board.ranked_at)}" if board.ranked_at else "Worst case")
