"""Protocols: named, versioned limits that hold for every attack. See docs/protocols.md."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..example import Fields
from ..registry.plugin import setting
from ..text import words_of
from .edits import count_changes, count_negations


@dataclass(frozen=True, kw_only=True)
class Protocol:
    name: str
    version: int = 1
    score: Literal["margin", "probability"] = "probability"
    max_changed_share: float | None = setting(None, gt=0, le=1)
    min_similarity: float | None = setting(None, ge=-1, le=1)
    keep_negation: bool = False
    queries_per_word: int | None = setting(None, ge=1)
    max_queries: int | None = setting(None, ge=1)
    one_field: bool = False  # of a pair, only the dataset's editable text may change
    worst_case: bool = False

    def max_changes(self, words: int) -> float:
        # Rounded first, since 0.28 * 25 is a hair above 7 in floating point.
        return math.ceil(round(self.max_changed_share * words, 9)) if self.max_changed_share else math.inf

    def budget(self, words: int) -> float:
        per_word = self.queries_per_word * max(words, 1) if self.queries_per_word else math.inf
        return min(per_word, self.max_queries or math.inf)


PROTOCOLS = {
    "standard": Protocol(
        name="standard",
        score="margin",
        max_changed_share=0.3,
        min_similarity=0.8,
        keep_negation=True,
        queries_per_word=50,
        one_field=True,
        worst_case=True,
    ),
    "literature": Protocol(name="literature"),
}


@dataclass(frozen=True)
class Limits:
    """A protocol's limits on one example. The search and the referee apply the same ones."""

    protocol: Protocol
    original: Fields
    editable: tuple[int, ...]  # indices of fields

    def open_part(self, fields: Fields) -> str:
        """The editable text. A protected one would only pad the similarity and the word count."""
        return "\n".join(fields[index] for index in self.editable)

    @cached_property
    def words(self) -> int:
        return len(words_of(self.open_part(self.original)))

    def changes(self, fields: Fields) -> int:
        return sum(
            count_changes(old, new) for old, new in zip(self.original, fields, strict=True) if old != new
        )

    def broken_by(self, fields: Fields) -> str | None:
        """The first limit that a text breaks, but for similarity, which needs the encoder."""
        protocol = self.protocol
        if any(old != fields[index] for index, old in enumerate(self.original) if index not in self.editable):
            return "the protected text of the pair was changed"
        if protocol.keep_negation and count_negations(self.open_part(fields)) != self._negations:
            return "a negation was added or removed"
        if protocol.max_changed_share and self.changes(fields) > protocol.max_changes(self.words):
            return "too many words were changed"
        return None

    def too_far(self, similarity: float) -> bool:
        return self.protocol.min_similarity is not None and similarity < self.protocol.min_similarity

    @cached_property
    def _negations(self) -> int:
        return count_negations(self.open_part(self.original))
