"""A protocol's limits on one example. The search and the referee apply the same ones."""

from dataclasses import dataclass
from functools import cached_property

from ..example import Fields
from ..protocols import Protocol
from ..text import words_of
from .changes import count_changes, count_negations


@dataclass(frozen=True)
class Limits:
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
