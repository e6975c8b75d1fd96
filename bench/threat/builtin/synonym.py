from collections.abc import Collection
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
        words = in_case_of(word, listed_synonyms(word.lower(), resources, self.neighbours))
        return resources.tagger.fitting(text.words, index, words) if self.part_of_speech else words


def listed_synonyms(word: str, resources: Resources, count: int = NEIGHBOURS) -> list[str]:
    """Those of a lower-case word's nearest neighbours that may take its place."""
    if _is_fixed(word):
        return []
    return [
        other
        for other in resources.synonyms.get(word, [])[:count]
        if other.lower() != word
        and not _is_fixed(other.lower())
        and not differ_by_affix(word, other.lower(), resources.dictionary)
    ]


def _is_fixed(word: str) -> bool:
    is_stop_word = word.replace("’", "'") in TEXTFOOLER_STOP_WORDS
    return is_stop_word or any(map(is_negation, word.replace("-", " ").split()))
