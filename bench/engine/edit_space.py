"""The texts of a finite threat model, and how many edits are proved safe.

The proof is kept here and not by the attack, which only chooses what to try next.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import combinations, product

import numpy as np

from ..example import Fields
from ..text import Text

type Choice = tuple[int, ...]
"""A text, as the rising numbers of its edits. No two are edits of one word."""

FIRST_CHUNK, LARGEST_CHUNK = 32, 512  # a sweep ends at the first chunk with a flip


class EditSpace:
    def __init__(
        self,
        text: Text,
        replacements: Mapping[int, Sequence[str]],
        max_changes: float,
        try_texts: Callable[[list[Fields]], Awaitable[list[tuple[float, bool]]]],
        confirm: Callable[[Fields], Awaitable[bool]] | None = None,
    ) -> None:
        """A random victim needs `confirm`: among so many texts, some are wrong in every draw by luck."""
        self.edits = [(index, word) for index, words in replacements.items() for word in words]
        """Each single edit, as a word's index and what it becomes."""
        self.depth = int(min(max_changes, len(replacements)))
        """The most edits that one text can have."""
        self.can_prove = confirm is None
        self.scores: dict[Choice, float] = {}
        """Of the texts that were tried, but for those of a sweep of several edits."""
        self.fewest: Choice | None = None
        """The flip with the fewest edits so far."""
        self._swept, self._asked = 0, 0
        self._try, self._confirm = try_texts, confirm
        ends = np.cumsum([len(words) for words in replacements.values()]).tolist()
        self.by_word = [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        """For each word that has edits, their numbers."""
        self._pieces, self._slots = _cut_at(text, list(replacements))

    @property
    def is_exhausted(self) -> bool:
        return self.can_prove and self._swept >= self.depth

    @property
    def safe_edits(self) -> int:
        """Every text with up to this many edits was scored, and none flipped."""
        return max(self._swept, self._asked * self.is_exhausted) * self.can_prove

    def count(self, size: int) -> int:
        """The number of texts with exactly this many edits."""
        ways = [1] + [0] * size
        for edits in self.by_word:
            ways = [1, *(ways[n] + ways[n - 1] * len(edits) for n in range(1, size + 1))]
        return ways[size] if size <= self.depth else 0

    def fields(self, choice: Sequence[int]) -> Fields:
        pieces = [each.copy() for each in self._pieces]
        for edit in choice:
            index, word = self.edits[edit]
            field, slot = self._slots[index]
            pieces[field][slot] = word
        return tuple(map("".join, pieces))

    async def score(self, choices: Sequence[Choice]) -> bool:
        """Adds them to `scores`. False if the protocol's budget ran out first."""
        new = [choice for choice in dict.fromkeys(choices) if choice not in self.scores]
        scores = await self._tried(new)
        self.scores.update(zip(new, scores, strict=False))
        return len(scores) == len(new)

    async def sweep(self, size: int) -> None:
        """Tries every text with this many edits, the likeliest first, until one flips."""
        self._asked = max(self._asked, size)
        if size > self.depth or (self.fewest and len(self.fewest) <= size):
            return
        choices = [each for words in combinations(self.by_word, size) for each in product(*words)]
        table = np.array([choice for choice in choices if choice not in self.scores], np.int32).reshape(
            -1, size
        )
        del choices
        alone = np.array([self.scores.get((edit,), 0.0) for edit in range(len(self.edits))])
        table = table[np.argsort(-alone[table].sum(1), kind="stable")]
        start, length = 0, FIRST_CHUNK
        while chunk := list(map(tuple, table[start : start + length].tolist())):
            is_whole = await self.score(chunk) if size == 1 else len(await self._tried(chunk)) == len(chunk)
            if not is_whole or (self.fewest and len(self.fewest) <= size):
                return
            start, length = start + length, min(2 * length, LARGEST_CHUNK)
        if size == self._swept + 1:
            self._swept = size

    async def _tried(self, choices: list[Choice]) -> list[float]:
        answers = await self._try([self.fields(choice) for choice in choices])
        flips = [
            (len(each), -score, each)
            for each, (score, flipped) in zip(choices, answers, strict=False)
            if flipped
        ]
        for size, _, flip in sorted(flips):
            if self.fewest and size >= len(self.fewest):
                break
            if self._confirm is None or await self._confirm(self.fields(flip)):
                self.fewest = flip
        return [score for score, _ in answers]


def _cut_at(text: Text, indices: list[int]) -> tuple[list[list[str]], dict[int, tuple[int, int]]]:
    """Each field in pieces, with those words as pieces of their own, and the place of each of them."""
    pieces: list[list[str]] = [[] for _ in text.fields]
    done, slots = [0] * len(text.fields), {}
    for index in indices:
        field, start, end = text.spans[index]
        pieces[field] += [text.fields[field][done[field] : start], text.words[index]]
        done[field], slots[index] = end, (field, len(pieces[field]) - 1)
    return [[*each, text.fields[field][done[field] :]] for field, each in enumerate(pieces)], slots
