"""A text under attack: the original, plus edits to its words."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import regex

from .example import Fields, as_fields

# As in TextAttack: letters, digits and three look-alikes, with ' - _ * @ allowed inside a word.
_EDGE = r"(?:[^\W_]|[`×˗])"
WORD = re.compile(rf"{_EDGE}(?:[\w`×˗'*@-]*{_EDGE})?")
# A word between Unicode's boundaries (UAX 29), in any script. Words joined by - * or @ are one.
UNICODE_WORD = regex.compile(r"(?V1ws)\b(?=_*[\p{L}\p{N}]).+?\b(?:[-*@]+(?=[\p{L}\p{N}]).+?\b)*")


def words_of(text: str) -> list[str]:
    return WORD.findall(text)


def in_case_of(word: str, others: list[str]) -> list[str]:
    """The others in capitals, or with a capital, if the word is written so."""
    if word.isupper() and len(word) > 1:
        return [other.upper() for other in others]
    if word[0].isupper() and word[1:].islower():
        return [other.capitalize() for other in others]
    return others


class Span(NamedTuple):
    field: int
    start: int
    end: int


class Text:
    """Immutable. A word keeps its index whatever is done to the others, and all else stays as it was."""

    def __init__(self, fields: Fields, word_pattern: Any = WORD) -> None:
        self.fields, self._word_pattern = fields, word_pattern
        self.edits: Mapping[int, str] = {}
        self._parent: tuple[Text, int] | None = None
        self.words = [word for field in fields for word in word_pattern.findall(field)]
        """The original's words. The two texts of a pair share one range of indices."""

    @cached_property
    def spans(self) -> list[Span]:
        """Where each of the original's words, or what replaced it, now stands."""
        if self._parent is None:
            return [
                Span(index, *word.span())
                for index, field in enumerate(self.fields)
                for word in self._word_pattern.finditer(field)
            ]
        parent, edited = self._parent
        field, start, end = parent.spans[edited]
        shift = len(self.fields[field]) - len(parent.fields[field])
        later = [
            Span(field, span.start + shift, span.end + shift) if span.field == field else span
            for span in parent.spans[edited + 1 :]
        ]
        return [*parent.spans[:edited], Span(field, start, end + shift), *later]

    @property
    def joined(self) -> str:
        return "\n".join(self.fields)

    def replace(self, index: int, word: str) -> Text:
        field, start, end = self.spans[index]
        edited = Text.__new__(Text)
        edited.fields = self._spliced(field, start, end, word)
        edited.words, edited.edits, edited._parent = self.words, {**self.edits, index: word}, (self, index)
        return edited

    def with_words(self, words: Mapping[int, str]) -> Fields:
        """The strings with many words replaced at once."""
        fields = list(self.fields)
        for index in sorted(words, reverse=True):
            field, start, end = self.spans[index]
            fields[field] = fields[field][:start] + words[index] + fields[field][end:]
        return tuple(fields)

    def without(self, index: int) -> Fields:
        """The strings with a word and one space beside it left out, to probe how much the word matters."""
        field, start, end = self.spans[index]
        if index and self.fields[field][:start].endswith(" "):
            start -= 1
        elif not index and self.fields[field].startswith(" ", end):
            end += 1
        return self._spliced(field, start, end, "")

    def around(self, index: int, size: int) -> tuple[str, str]:
        """What stands before and after a word in a window of `size` words, moved inwards at the ends."""
        first = max(0, min(index - size // 2, len(self.words) - size))
        last = min(first + size, len(self.words)) - 1
        joined, (start, end) = self.joined, self.joined_span(index)
        return joined[self.joined_span(first)[0] : start], joined[end : self.joined_span(last)[1]]

    def word_at(self, field: int, start: int, end: int) -> int | None:
        """The index of the word that these characters overlap, if any."""
        index = bisect_left(self.spans, (field, end)) - 1
        return (
            index
            if index >= 0 and self.spans[index].field == field and self.spans[index].end > start
            else None
        )

    def joined_span(self, index: int) -> tuple[int, int]:
        field, start, end = self.spans[index]
        offset = field * (len(self.fields[0]) + 1)
        return offset + start, offset + end

    def _spliced(self, field: int, start: int, end: int, new: str) -> Fields:
        old = self.fields[field]
        return (*self.fields[:field], f"{old[:start]}{new}{old[end:]}", *self.fields[field + 1 :])

    def __repr__(self) -> str:
        return f"Text({self.fields!r})"


def fields_of(text: Text | Fields | str) -> Fields:
    return text.fields if isinstance(text, Text) else as_fields(text)
