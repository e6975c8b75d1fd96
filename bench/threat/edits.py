"""How far a text is from its original, told from the two strings alone."""

import re

from ..text import WORD, words_of

_UNIT = re.compile(rf"{WORD.pattern}|\S|\s\s+|[^\S ]")  # a single space is free
_JOINER = re.compile("[-_*@]+")
MAX_PIECES = 3  # that one word may be cut into and still count as one change

_NEGATIONS = "no not never none nobody nothing nowhere neither nor noone cannot without"
_CONTRACTED = "ai are ca could did do does had has have is must need sha should was were wo would"
NEGATIONS = frozenset(_NEGATIONS.split()) | {f"{verb}nt" for verb in _CONTRACTED.split()}


def count_negations(text: str) -> int:
    words = words_of(_JOINER.sub(" ", text.lower().replace("’", "'")))
    return sum(word in NEGATIONS or word.endswith("n't") for word in words)


def count_changes(original: str, edited: str) -> int:
    """The fewest words and punctuation marks to replace, insert, delete or cut apart.

    Ukkonen's algorithm, which keeps the furthest point on each diagonal, so few changes take little time.
    """
    old = _UNIT.findall(original)
    # A phrase strung together with hyphens must not pass for one word.
    most_parts = max(2, *(len(_JOINER.split(unit)) for unit in [*old, "-"] if not unit.isalnum()))
    new = [part for unit in _UNIT.findall(edited) for part in _taken_apart(unit, most_parts)]

    def slide(at: int, diagonal: int) -> int:
        while at < len(old) and at + diagonal < len(new) and old[at] == new[at + diagonal]:
            at += 1
        return at

    changes, furthest = 0, {0: slide(0, 0)}
    frontier = dict(furthest)
    while furthest.get(len(new) - len(old), -1) < len(old):
        changes += 1
        reached = {}
        for diagonal, at in frontier.items():
            moves = [(1, 1), (1, 0), (0, 1)]
            for pieces in range(2, MAX_PIECES + 1):
                if at < len(old) and _is_cut(old[at], new[at + diagonal : at + diagonal + pieces]):
                    moves.append((1, pieces))
            for taken, given in moves:
                moved = diagonal + given - taken
                inside = at + taken <= len(old) and at + diagonal + given <= len(new)
                if inside and at + taken > furthest.get(moved, -1):
                    furthest[moved] = reached[moved] = slide(at + taken, moved)
        frontier = reached
    return changes


def _taken_apart(unit: str, most_parts: int) -> list[str]:
    return [unit] if unit.isalnum() or len(parts := _JOINER.split(unit)) <= most_parts else parts


def _is_cut(word: str, pieces: list[str]) -> bool:
    return "".join(pieces) == word or (
        len(pieces) == 3 and len(pieces[1]) == 1 and pieces[0] + pieces[2] == word
    )
