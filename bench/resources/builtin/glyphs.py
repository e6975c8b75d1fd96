"""Other ways to write a letter, which a person still reads as that letter."""

import json
import unicodedata
from collections.abc import Sequence
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path

import regex

from ...assets import Asset
from ..finder import Finder
from ..resource import Found, Resource, Site, register_resource

DIGITS = dict(zip("aeilost", "4311057", strict=True))
ACCENTS, UNDERLINE = "\u0301\u0300\u0302\u0308\u0303", "\u0332"
FULL_WIDTH_SHIFT = 0xFEE0
SHORTEST_WORD = 3
_VARIANT = regex.compile(
    r"LATIN (?:(SMALL|CAPITAL) LETTER ([A-Z]) WITH (?:STROKE|BAR|HOOK|PALATAL HOOK)"
    r"|LETTER (SMALL) CAPITAL ([A-Z]))"
)


@register_resource("glyphs")
class Confusables(Resource):
    """Unicode's table of confusable characters."""

    def find(self, finder: Finder) -> Found:
        path = Path(str(files("confusable_homoglyphs") / "confusables.json"))
        return Found(Asset.of_file("Unicode's confusables, from confusable-homoglyphs", path))

    def load(self, site: Site) -> Glyphs:
        table = json.loads(site.path.read_bytes())
        return Glyphs({letter: [each["c"] for each in twins] for letter, twins in table.items()})


class Glyphs:
    INVISIBLE = "\u200b\u200c\u200d\u2060\ufeff\xad\u034f"  # none of them turns the text's direction
    THIN_GAPS = "\u200a\u2009"  # too narrow to make two words of one
    SPACERS = " .-_"  # between all the letters of a word
    ENGLISH_ONLY = ("accents", "strokes and small capitals")

    def __init__(self, confusables: dict[str, list[str]]) -> None:
        self._confusables = confusables
        self.forms = cache(self._forms)

    @staticmethod
    def can_spell_out(letters: Sequence[str]) -> bool:
        return len(letters) >= SHORTEST_WORD and all(each[0].isalpha() for each in letters)

    @staticmethod
    def can_take_digits(letters: Sequence[str], count: int) -> bool:
        """With more digits, or in a shorter word, it would read as a number."""
        return len(letters) >= max(SHORTEST_WORD, 2 * count) and not any(map(str.isdigit, letters))

    def _forms(self, letter: str) -> dict[str, list[str]]:
        """By kind. `letter` is one character with its marks, and has no other forms unless it is a letter."""
        if not letter[0].isalpha():
            return {}
        twins = self._twins(letter)
        plain = [each for each in twins if unicodedata.normalize("NFKC", each) == each]
        common = [
            each for each in plain if each < "\u0500"
        ]  # Latin, Greek and Cyrillic, which every font has
        is_basic = letter.isascii()
        return {
            "look-alike letters": sorted(common, key=lambda each: (not each.isascii(), each < "\u0400"))
            or plain,
            "rare look-alikes": [each for each in twins if each not in common],
            "strokes and small capitals": self._variants.get(letter, []),
            "full-width letters": [chr(ord(letter) + FULL_WIDTH_SHIFT)] if is_basic else [],
            "digits for letters": list(DIGITS.get(letter.lower(), "")),
            "accents": [
                unicodedata.normalize("NFC", letter + mark) for mark in ACCENTS * (letter in "aeiouAEIOU")
            ],
            "underlines": [letter + UNDERLINE],
        }

    def _twins(self, letter: str) -> list[str]:
        """The table pairs each character with a prototype, which most of its twins hang from."""
        near = self._confusables.get(letter, [])
        twins = [*near, *(self._confusables.get(near[0], []) if len(near) == 1 else [])]
        return sorted(
            {
                each
                for each in twins
                if len(each) == 1
                and each.isalpha()
                and each != letter
                and not (each.isascii() and letter.isascii())
                if unicodedata.bidirectional(each) == unicodedata.bidirectional(letter[0])
                if each.isupper() == letter.isupper() and unicodedata.category(each) != "Lm"
                if _is_same_letter(each, letter)
            }
        )

    @cached_property
    def _variants(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for variant in map(chr, range(0x80, 0x2000)):
            if named := _VARIANT.fullmatch(unicodedata.name(variant, "")):
                case, letter = filter(None, named.groups())
                found.setdefault(letter.lower() if case == "SMALL" else letter, []).append(variant)
        return found


def _is_same_letter(twin: str, letter: str) -> bool:
    """In a bold or script face, a twin no longer looks like it. And few fonts have the historic scripts."""
    plain = unicodedata.normalize("NFKC", twin)
    return plain == letter or (plain == twin and ord(twin) <= 0xFFFF)
