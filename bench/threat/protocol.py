"""Protocols: named, versioned limits that hold for every attack. See docs/protocols.md."""

import math
from dataclasses import dataclass
from typing import Literal

from ..records.shards import REWRITE
from ..registry.plugin import setting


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
    threat_models: bool = False  # each attack is held to its own, on the words that the victim reads
    meaning_gate: bool = False

    def applies(self, threat: str) -> bool:
        """Whether an attack is held to this threat model. One that names its own always is."""
        return self.threat_models or threat != REWRITE

    def max_changes(self, words: int) -> float:
        # Rounded first, since 0.28 * 25 is a hair above 7 in floating point.
        return math.ceil(round(self.max_changed_share * words, 9)) if self.max_changed_share else math.inf

    def budget(self, words: int) -> float:
        per_word = self.queries_per_word * max(words, 1) if self.queries_per_word else math.inf
        return min(per_word, self.max_queries or math.inf)


PROTOCOLS = {
    "standard": Protocol(
        name="standard",
        version=2,
        score="margin",
        max_changed_share=0.3,
        min_similarity=0.8,
        keep_negation=True,
        queries_per_word=50,
        one_field=True,
        worst_case=True,
        threat_models=True,
        meaning_gate=True,
    ),
    "literature": Protocol(name="literature"),
}
