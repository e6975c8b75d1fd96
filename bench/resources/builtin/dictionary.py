"""English words, to tell a slip from another word, and English from other languages."""

import json
from functools import cached_property, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import regex

from ...assets import Asset
from ..downloads import open_unpacked
from ..finder import Finder
from ..resource import Found, Resource, Site, register_resource

LONGEST_WORD = 40
COMMON = 1000  # occurrences. The rarer entries are mostly abbreviations, into which any string can be cut
SHORT_WORDS = frozenset("an as at be by do he if in is it me my no of on or so to up we".split())  # noqa: SIM905
ONLY_ENGLISH = frozenset({"the", "and", "of", "you", "how", "what", "why", "with", "this", "that"})
MIN_TELLING_WORDS = 2

_LETTERS, _LATIN = regex.compile(r"\p{L}+"), regex.compile(r"\p{Latin}+")


@register_resource("dictionary")
class EnglishWords(Resource):
    """The English words of pyspellchecker, with how often each occurs."""

    def find(self, finder: Finder) -> Found:
        path = Path(str(files("spellchecker") / "resources" / "en.json.gz"))
        return Found(Asset.of_file("pyspellchecker's English words", path))

    def load(self, site: Site) -> Dictionary:
        with open_unpacked(site.path) as stream:
            return Dictionary(json.load(stream))


class Dictionary:
    def __init__(self, counts: dict[str, int]) -> None:
        self._counts = counts
        self.words_meant = lru_cache(2**14)(self._words_meant)

    @cached_property
    def _speller(self) -> Any:
        from spellchecker import SpellChecker

        speller = SpellChecker(language=None, distance=1)
        speller.word_frequency.load_json(self._counts)
        return speller

    def __contains__(self, word: object) -> bool:
        return str(word).lower() in self._counts

    def is_english(self, text: str) -> bool:
        """Short words exist in many languages, and names in none, so neither tells."""
        words = _LETTERS.findall(text)
        if 2 * sum(map(len, _LATIN.findall(text))) < sum(map(len, words)):
            return False
        words = [word.lower() for word in words] if text.isupper() else words
        telling = [word for word in words if len(word) > 3 and word.islower()]
        known = sum(word in self for word in telling) + sum(word.lower() in ONLY_ENGLISH for word in words)
        return len(telling) < MIN_TELLING_WORDS or 2 * known >= len(telling)

    def _words_meant(self, word: str) -> tuple[str, ...]:
        """A lower-case word with its spelling mended, or the words that were run together in it."""
        if word in self or len(word) < 4 or not word.isalpha():
            return (word,)
        near = self._speller.known(self._speller.edit_distance_1(word)) if len(word) <= LONGEST_WORD else ()
        if near:
            return (max(sorted(near), key=self._counts.__getitem__),)
        fewest: dict[int, tuple[str, ...]] = {0: ()}
        for end in range(2, len(word) + 1):
            starts = (start for start in range(max(0, end - LONGEST_WORD), end - 1) if start in fewest)
            if ways := [(*fewest[at], word[at:end]) for at in starts if self._is_common(word[at:end])]:
                fewest[end] = min(ways, key=len)
        return fewest.get(len(word), (word,))

    def _is_common(self, word: str) -> bool:
        return word in SHORT_WORDS or (len(word) > 2 and self._counts.get(word, 0) >= COMMON)
