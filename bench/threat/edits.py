"""How a text differs from its original, told from the two strings alone."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..text import WORD

_UNIT = re.compile(rf"{WORD.pattern}|\S|\s\s+|[^\S ]")  # a single space is free
JOINER = re.compile("[-_*@]+")
MAX_PIECES = 3  # that one word may be cut into and still count as one change


class Change(NamedTuple):
    """One unit that is replaced, inserted, deleted or cut apart, as indices of the old and new units."""

    old: range
    new: range


def count_changes(original: str, edited: str) -> int:
    """The fewest words and punctuation marks to change, with TextAttack's notion of a word."""
    old = _UNIT.findall(original)
    # A phrase strung together with hyphens must not pass for one word.
    most_parts = max(2, *(len(JOINER.split(unit)) for unit in [*old, "-"] if not unit.isalnum()))
    new = [part for unit in _UNIT.findall(edited) for part in _taken_apart(unit, most_parts)]
    return len(fewest_changes(old, new, is_cut))


def fewest_changes(
    old: Sequence[str], new: Sequence[str], is_cut: Callable[[str, Sequence[str]], bool]
) -> list[Change]:
    """Ukkonen's algorithm. It keeps the furthest point on each diagonal, so few changes take little time."""

    def slide(at: int, diagonal: int) -> int:
        while at < len(old) and at + diagonal < len(new) and old[at] == new[at + diagonal]:
            at += 1
        return at

    furthest, last = {0: slide(0, 0)}, len(new) - len(old)
    frontier: dict[int, tuple[int, Any]] = {0: (furthest[0], None)}  # with the chain of moves that led there
    while furthest.get(last, -1) < len(old):
        reached = {}
        for diagonal, (at, chain) in frontier.items():
            cuts = range(2, MAX_PIECES + 1) if at < len(old) else ()
            start = at + diagonal
            moves = [(1, count) for count in cuts if is_cut(old[at], new[start : start + count])]
            for taken, given in [*moves, (1, 1), (1, 0), (0, 1)]:
                moved = diagonal + given - taken
                inside = at + taken <= len(old) and start + given <= len(new)
                if inside and at + taken > furthest.get(moved, -1):
                    furthest[moved] = slide(at + taken, moved)
                    reached[moved] = furthest[moved], (chain, at, taken, start, given)
        frontier = reached
    changes, chain = [], frontier[last][1]
    while chain:
        chain, at, taken, start, given = chain
        changes.append(Change(range(at, at + taken), range(start, start + given)))
    return changes[::-1]


def is_cut(word: str, pieces: Sequence[str]) -> bool:
    return "".join(pieces) == word or (
        len(pieces) == 3 and len(pieces[1]) == 1 and pieces[0] + pieces[2] == word
    )


def _taken_apart(unit: str, most_parts: int) -> list[str]:
    return [unit] if unit.isalnum() or len(parts := JOINER.split(unit)) <= most_parts else parts
