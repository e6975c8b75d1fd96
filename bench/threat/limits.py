"""The limits on one example. The search and the referee apply the same ones."""

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property

from ..example import Fields
from ..resources.bundle import Resources
from ..text import UNICODE_WORD, Text
from . import negation, withheld
from .edits import count_changes
from .model import Judgement, ThreatModel
from .protocol import Protocol

KEPT_JUDGEMENTS = 64


@dataclass(frozen=True, eq=False)
class Limits:
    """Those of a protocol without threat models, which counts words as TextAttack does."""

    protocol: Protocol
    original: Fields
    editable: tuple[int, ...]  # indices of fields

    def open_part(self, fields: Fields) -> str:
        """The editable text. A protected one would only pad the similarity and the word count."""
        return "\n".join(fields[index] for index in self.editable)

    @cached_property
    def text(self) -> Text:
        return Text(self.original)

    @cached_property
    def positions(self) -> list[int]:
        """The indices of the words that may be edited."""
        return [index for index, span in enumerate(self.text.spans) if span.field in self.editable]

    @property
    def words(self) -> int:
        return len(self.positions)

    @property
    def max_changes(self) -> float:
        return self.protocol.max_changes(self.words)

    @property
    def budget(self) -> float:
        return self.protocol.budget(self.words)

    @property
    def unjudged(self) -> str | None:
        """Why the example gets no number, if it gets none."""
        return None

    def changes(self, fields: Fields) -> int:
        return sum(
            count_changes(old, new) for old, new in zip(self.original, fields, strict=True) if old != new
        )

    def broken_by(self, fields: Fields) -> str | None:
        """The first limit that a text breaks, but for similarity and meaning, which need models."""
        if any(old != fields[index] for index, old in enumerate(self.original) if index not in self.editable):
            return "the protected text of the pair was changed"
        if refusal := self._refusal(fields):
            return refusal
        if self.protocol.max_changed_share and self.changes(fields) > self.max_changes:
            return "too many words were changed"
        return None

    def as_read(self, fields: Fields) -> str:
        """The text whose similarity to the original counts."""
        return self.open_part(fields)

    def min_similarity(self, fields: Fields) -> float | None:
        return self.protocol.min_similarity

    def doubts(self, fields: Fields) -> list[tuple[Fields, float]]:
        """The passages that must pass the meaning gate, each with the probability that it must reach."""
        return []

    def _refusal(self, fields: Fields) -> str | None:
        if not self.protocol.keep_negation:
            return None
        old, new = (negation.count_negations(self.open_part(each)) for each in (self.original, fields))
        return negation.CHANGED if old != new else None


@dataclass(frozen=True, eq=False)
class ThreatLimits(Limits):
    threat: ThreatModel
    resources: Resources
    tokens_read: Callable[[Fields], Hashable] | None = None  # what the victim makes of a text, if known
    part: str = ""  # the threat model's name, which may stand for only some of its edits
    _judged: dict[Fields, Judgement] = field(default_factory=dict)

    @cached_property
    def text(self) -> Text:
        return Text(self.original, UNICODE_WORD)

    @cached_property
    def positions(self) -> list[int]:
        spans = self.text.spans
        by_field = ([at for at, span in enumerate(spans) if span.field == each] for each in self.editable)
        return [index for indices in by_field for index in self._seen(indices)]

    @cached_property
    def replacements(self) -> dict[int, list[str]]:
        """Under a finite threat model, all that each word may become."""
        return {index: words for index in self.positions if (words := self._replacements_of(index))}

    def _replacements_of(self, index: int) -> list[str]:
        word, listed = self.text.words[index], self.threat.replacements(self.text, index, self.resources)
        return [
            each for each in dict.fromkeys(listed) if each != word and withheld.is_in(self.part, word, each)
        ]

    @property
    def max_changes(self) -> float:
        return super().max_changes if self.threat.is_capped else math.inf

    @property
    def budget(self) -> float:
        # A proof needs every text, so a finite threat model's search states a budget of its own.
        return (self.protocol.max_queries or math.inf) if self.threat.ranked_at else super().budget

    @property
    def unjudged(self) -> str | None:
        return self.threat.cannot_judge(self.open_part(self.original), self.resources)

    def changes(self, fields: Fields) -> int:
        return self._judgement(fields).changes

    def as_read(self, fields: Fields) -> str:
        return self.open_part(self._judgement(fields).read or fields)

    def min_similarity(self, fields: Fields) -> float | None:
        return self.protocol.min_similarity if self._judgement(fields).read else None

    def doubts(self, fields: Fields) -> list[tuple[Fields, float]]:
        return list(self._judgement(fields).doubts)

    def _refusal(self, fields: Fields) -> str | None:
        return self._judgement(fields).refusal

    def _judgement(self, fields: Fields) -> Judgement:
        if fields not in self._judged:
            if len(self._judged) >= KEPT_JUDGEMENTS:
                self._judged.clear()
            self._judged[fields] = self.threat.judge(self, fields)
        return self._judged[fields]

    def _seen(self, indices: list[int]) -> list[int]:
        """Those of one field's words that truncation leaves, whichever side it cuts."""
        if not (indices and (read := self.tokens_read)):
            return indices
        whole = read(self.original)

        def is_seen(index: int) -> bool:
            marked = (self.text.replace(index, f"{mark} {self.text.words[index]} {mark}") for mark in "a.")
            return any(read(each.fields) != whole for each in marked)

        if is_seen(indices[0]):
            is_whole = is_seen(indices[-1])
            return (
                indices if is_whole else indices[: bisect_left(indices, True, key=lambda at: not is_seen(at))]
            )
        return indices[bisect_left(indices, True, key=is_seen) :]
