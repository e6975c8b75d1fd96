from collections.abc import Collection, Iterator
from typing import ClassVar

import regex

from ...resources.builtin.dictionary import LONGEST_WORD
from ...resources.bundle import Resources
from ...text import Text
from ..model import ThreatModel, register_threat
from ..negation import is_negation
from ..protocol import Protocol

SHORTEST_WORD = 4
KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")  # each is set half a key to the right of the one above
_PLACES = {key: (row, at + row / 2) for row, keys in enumerate(KEY_ROWS) for at, key in enumerate(keys)}
KEYS_BESIDE = {
    key: [other for other, (y, x) in _PLACES.items() if other != key and max(abs(y - row), abs(x - at)) <= 1]
    for key, (row, at) in _PLACES.items()
}
_LETTERS = regex.compile(r"\p{Latin}+")


@register_threat("typo", title="Typos", paper="Pruthi et al. 2019, Combating Adversarial Misspellings")
class Typo(ThreatModel):
    """Words get one slip of the finger each."""

    needs: ClassVar[Collection[str]] = ("dictionary",)
    ranked_at: ClassVar[int | None] = 1

    def describe(self, protocol: Protocol) -> str:
        return (
            "An edit drops, doubles, swaps or mistypes an inner letter of a word of four letters or more, "
            "and makes no other real word."
        )

    def replacements(self, text: Text, index: int, resources: Resources) -> list[str]:
        word, dictionary = text.words[index], resources.dictionary
        return [
            word[: run.start()] + slip + word[run.end() :]
            for run in _LETTERS.finditer(word)  # each part of a word such as well-made
            if SHORTEST_WORD <= len(run[0]) <= LONGEST_WORD
            for slip in _slips(run[0])
            if slip.lower() != run[0].lower() and slip not in dictionary and not is_negation(slip.lower())
        ]


def _slips(word: str) -> Iterator[str]:
    for at in range(1, len(word) - 1):
        before, letter, after = word[:at], word[at], word[at + 1 :]
        yield before + after
        yield before + 2 * letter + after
        if len(after) > 1:
            yield before + after[0] + letter + after[1:]
        for key in KEYS_BESIDE.get(letter.lower(), ()):
            yield before + (key.upper() if letter.isupper() else key) + after
