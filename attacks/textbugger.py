import math
from collections.abc import Collection
from typing import ClassVar

import numpy as np

from bench import GreedyAttack, Target, Text, register_attack, setting

from ._synonyms import synonyms

# TextAttack's table (MIT licence).
HOMOGLYPHS = dict(
    zip(
        "abcdefghijklmnopqrstuvwxyz0123456789-'",
        "\u0251\u042c\u03f2\u0501\u0435\U0001d68f\u0261\u0570\u0456\u03f3\U0001d48c\u217c\uff4d"
        "\u0578\u043e\u0440\u051b\u2c85\u0455\U0001d69d\u057d\u0475\u051d\u00d7\u0443\u1d22"
        "Ol\u14bf\u01b7\u13ce\u01bc\u0431\U0001d7d5\u0222\u09ed\u02d7`",
        strict=True,
    )
)
MAX_LETTERS = 100  # that get a look-alike, so that a long run without spaces stays cheap


def typos(word: str, rng: np.random.Generator) -> list[str]:
    """One inserted space, one deletion and one swap, all inside the word, and each possible look-alike."""
    edits = []
    if len(word) > 2:
        space, gap = rng.integers(1, len(word) - 1, size=2)
        edits += [f"{word[:space]} {word[space:]}", word[:gap] + word[gap + 1 :]]
    if len(word) > 3:
        at = rng.integers(1, len(word) - 2)
        edits.append(word[:at] + word[at + 1] + word[at] + word[at + 2 :])
    letters = enumerate(word[:MAX_LETTERS])
    return edits + [
        word[:at] + HOMOGLYPHS[letter] + word[at + 1 :] for at, letter in letters if letter in HOMOGLYPHS
    ]


@register_attack(
    "textbugger",
    title="TextBugger",
    paper="Li et al. 2019, TextBugger: Generating Adversarial Text Against Real-world Applications",
)
class TextBugger(GreedyAttack):
    """Misspells the most important words or swaps them for synonyms (Li et al. 2019), as TextAttack does.

    There, an inserted space shifts the later positions by one word. Here they stay as they were ranked.
    Its neighbours come from the grid's table, which stops at a cosine of 0.5.
    """

    needs: ClassVar[Collection[str]] = ("synonyms",)
    cost: ClassVar[float] = 2.0

    neighbours: int = setting(5, ge=0)
    min_similarity: float = round(math.cos(math.pi * (1 - 0.8)), 7)  # the recipe's angular limit

    async def replacements(self, target: Target, current: Text, index: int) -> list[str]:
        return list(
            dict.fromkeys(typos(current.words[index], target.rng) + synonyms(target, index, self.neighbours))
        )
