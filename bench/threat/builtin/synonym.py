from collections.abc import Collection
from functools import lru_cache
from typing import ClassVar

from ...registry.plugin import setting
from ...resources.bundle import Resources
from ...text import Text, in_case_of
from ..model import ThreatModel, register_threat
from ..negation import differ_by_affix, is_negation
from ..protocol import Protocol
from ..stop_words import TEXTFOOLER_STOP_WORDS

NEIGHBOURS = 8


@register_threat("synonym", title="Synonyms")
class Synonym(ThreatModel):
    """Words are swapped for their nearest neighbours in meaning."""

    needs: ClassVar[Collection[str]] = ("synonyms", "dictionary")
    ranked_at: ClassVar[int | None] = 2

    neighbours: int = setting(NEIGHBOURS, ge=1)
    part_of_speech: bool = True

    def prepare(self, protocol: Protocol) -> Collection[str]:
        return [*self.needs, *["tagger"] * self.part_of_speech]

    def describe(self, protocol: Protocol) -> str:
        alike = ", with the same part of speech" * self.part_of_speech
        return (
            f"An edit swaps a word for one of its {self.neighbours} nearest synonyms{alike}. "
            "Negations and function words such as “was” stay."
        )

    def replacements(self, text: Text, index: int, resources: Resources) -> list[str]:
        word = text.words[index]
        nearest = resources.synonyms.get(word.lower(), [])[: self.neighbours]
        words = in_case_of(
            word, [each for each in nearest if is_listed(word.lower(), each, resources, self.neighbours)]
        )
        return resources.tagger.fitting(text.words, index, words) if self.part_of_speech else words


def is_listed(word: str, other: str, resources: Resources, count: int = NEIGHBOURS) -> bool:
    """Whether the other is among a lower-case word's nearest neighbours, and may take its place."""
    return (
        other in resources.synonyms.get(word, [])[:count]
        and not (_is_fixed(word) or _is_fixed(other.lower()) or other.lower() == word)
        and not differ_by_affix(word, other.lower(), resources.dictionary)
    )


@lru_cache(2**16)
def _is_fixed(word: str) -> bool:
    is_stop_word = word.replace("’", "'") in TEXTFOOLER_STOP_WORDS
    return is_stop_word or any(map(is_negation, word.replace("-", " ").split()))
