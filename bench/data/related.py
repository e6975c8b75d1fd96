"""Whether a text would give away one that is held out."""

import re
from collections.abc import Iterator

from ..example import Fields
from .catalog import fold

SHARED_WORDS = 5  # shorter runs, such as "one of the best", recur in unrelated sentences
LONG_ROW_WORDS = 12
_WORD = re.compile(r"\w+")


class Duplicates:
    """Contains the texts added to it, whatever their case and surrounding space."""

    def __init__(self) -> None:
        self._texts: set[Fields] = set()

    def add(self, fields: Fields) -> None:
        self._texts.add(_folded(fields))

    def __contains__(self, fields: Fields) -> bool:
        return _folded(fields) in self._texts


class Overlaps:
    """Contains every phrase of the texts added to it, and every text that shares a long run with one."""

    def __init__(self) -> None:
        # Longer phrases need no entry: they contain a run of SHARED_WORDS.
        self._phrases: set[tuple[str, ...]] = set()

    def add(self, fields: Fields) -> None:
        words = _words(fields)
        for length in range(1, SHARED_WORDS + 1):
            self._phrases.update(_runs(words, length))

    def __contains__(self, fields: Fields) -> bool:
        words = _words(fields)
        if len(words) <= SHARED_WORDS:
            return tuple(words) in self._phrases
        return not self._phrases.isdisjoint(_runs(words, SHARED_WORDS))


def is_long(fields: Fields) -> bool:
    return len(_words(fields)) >= LONG_ROW_WORDS


def _folded(fields: Fields) -> Fields:
    return tuple(map(fold, fields))


def _words(fields: Fields) -> list[str]:
    text = " ".join(fields).casefold()
    return _WORD.findall(text) or text.split()


def _runs(words: list[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*[words[start:] for start in range(length)], strict=False)
