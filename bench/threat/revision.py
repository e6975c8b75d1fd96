"""An edited text beside its original, as a person would read the two."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from ..example import Fields
from ..resources.builtin.dictionary import Dictionary
from ..text import UNICODE_WORD
from . import negation
from .edits import fewest_changes
from .spelling import folded, is_broken_up, is_foreign, parts, stands_for, words_read

_UNIT = regex.compile(rf"{UNICODE_WORD.pattern}|\s\s+|[^\S ]|(?! )\X")  # a single space is free
_SPACES = regex.compile("  +")
SENTENCE_ENDS = frozenset(".!?")
WHOLE_TEXT_UNITS = 60  # the gate reads a text of up to this many words and marks whole
CONTEXT_UNITS = 30  # and of a longer one, at most this many on either side of an edit


class Edit(NamedTuple):
    """A change that is more than a slip or a disguise."""

    old: range  # of the original's units
    written: str
    words: list[str]  # what a reader finds in it


@lru_cache(256)
def _units(text: str) -> tuple[list[str], list[int]]:
    """Its words and marks, and where each starts. The last start is the text's end."""
    found = list(_UNIT.finditer(text))
    return [each[0] for each in found], [*(each.start() for each in found), len(text)]


class Revision:
    def __init__(self, original: str, edited: str, dictionary: Dictionary) -> None:
        self._original, self._dictionary = original, dictionary
        self._old, self._starts = _units(original)
        new = _UNIT.findall(edited)
        self.changes = 0
        self._edits: list[Edit] = []
        for old, taken in fewest_changes(self._old, new, is_broken_up):
            pieces, written = new[taken.start : taken.stop], " ".join(new[taken.start : taken.stop])
            self.changes += 1
            if old and pieces and stands_for(self._old[old.start], pieces, dictionary):
                continue
            words = [word for piece in pieces for word in words_read(piece, dictionary)]
            self._edits.append(Edit(old, written, words))
            # Words that are glued together count apart, but for a pair such as first-rate.
            if len(pieces) == 1 and not (len(words) == 2 and "-" in written):
                self.changes += max(0, sum(not word.isdigit() for word in words) - 1)

    def foreign_edit(self) -> str | None:
        if any(is_foreign(self._before(edit)) or is_foreign(edit.written) for edit in self._edits):
            return "a word in another script was changed, which the English word lists cannot judge"
        return None

    def changed_negation(self) -> str | None:
        """Each run of neighbouring edits must keep its own negations, so that none can move."""
        for run in self._runs():
            before = [part for edit in run for part in parts(self._before(edit))]
            after = [word for edit in run for word in edit.words]
            if sum(map(negation.is_negation, before)) != sum(map(negation.is_negation, after)):
                return negation.CHANGED
        for edit in self._edits:
            before = parts(self._before(edit))
            if len(before) == len(edit.words) == 1 and negation.differ_by_affix(
                before[0], edit.words[0], self._dictionary
            ):
                return negation.CHANGED
        if (
            self._edits
            and _has_negation(self._original)
            and _has_hopped(parts(self._original), parts(self.read()))
        ):
            return "a negation was moved"
        return None

    def read(self) -> str:
        """The edited text, with each slip and disguise read as the word that it stands for."""
        return self._written(0, len(self._old), self._edits)

    def passages(self, is_safe: Callable[[str, str], bool]) -> Iterator[Fields]:
        """Each sentence with an edit that is not safe, before and after. A short text is one passage."""
        stretches: list[list[int]] = []
        for edit in self._edits:
            if not is_safe(folded(self._before(edit)), folded(edit.written)):
                start, end = self._sentence_around(edit.old)
                if stretches and edit.old.stop <= stretches[-1][1] and start < stretches[-1][1]:
                    continue
                stretches.append([start, end])
        for start, end in stretches:
            inside = [edit for edit in self._edits if start <= edit.old.start and edit.old.stop <= end]
            yield self._written(start, end, []).strip(), self._written(start, end, inside).strip()

    def _sentence_around(self, units: range) -> tuple[int, int]:
        if len(self._old) <= WHOLE_TEXT_UNITS:
            return 0, len(self._old)
        start, end = max(0, units.start - 1), units.stop  # what follows a full stop may belong to either side
        while start > max(0, units.start - CONTEXT_UNITS) and self._old[start - 1] not in SENTENCE_ENDS:
            start -= 1
        start += start < units.start and len(units) > 0 and self._old[start] in SENTENCE_ENDS
        while end < min(len(self._old), units.stop + CONTEXT_UNITS) and self._old[end] not in SENTENCE_ENDS:
            end += 1
        return start, min(end + 1, len(self._old))

    def _written(self, start: int, end: int, edits: Sequence[Edit]) -> str:
        done, pieces = self._starts[start], []
        for edit in edits:
            at, before = self._starts[edit.old.start], self._before(edit)
            is_plain = edit.written.isascii() and edit.words in ([], parts(edit.written))
            shown = edit.written if is_plain or not edit.words else " ".join(edit.words)
            pieces += [self._original[done:at], shown if before.isalnum() else f" {shown} "]
            done = at + len(before)
        written = "".join([*pieces, self._original[done : self._starts[end]]])
        return _SPACES.sub(" ", written) if edits else written

    def _before(self, edit: Edit) -> str:
        return self._old[edit.old.start] if edit.old else ""

    def _runs(self) -> list[list[Edit]]:
        runs: list[list[Edit]] = []
        for edit in self._edits:
            if runs and runs[-1][-1].old.stop == edit.old.start and len(runs[-1]) < 2:
                runs[-1].append(edit)  # as when isn't becomes is not
            else:
                runs.append([edit])
        return runs


@lru_cache(256)
def _has_negation(text: str) -> bool:
    return any(map(negation.is_negation, parts(text)))


def _has_hopped(old: list[str], new: list[str]) -> bool:
    """Whether a word has changed sides with a negation, which may be aligned as no edit of the negation."""

    def sides(words: list[str]) -> list[tuple[str, str]]:
        padded = ["", *words, ""]
        return [(padded[at], padded[at + 2]) for at, word in enumerate(words) if negation.is_negation(word)]

    return any(
        before != after
        and before[0] != before[1]
        and any(a and a == b for a, b in zip(before, after[::-1], strict=True))
        for before, after in zip(sides(old), sides(new), strict=False)
    )
