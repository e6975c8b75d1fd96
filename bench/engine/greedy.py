"""Greedy search by word importance, as in TextAttack's `GreedyWordSwapWIR`."""

import math
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import ClassVar, Literal

from ..example import Fields
from ..plugins.attack import Attack
from ..text import Text
from ..threat.stop_words import TEXTFOOLER_STOP_WORDS
from .target import Scored, Target

PROBES_AT_ONCE = 256  # each is a copy of the text


class GreedyAttack(Attack):
    """Ranks the words once, then gives each in turn its best replacement.

    A subclass supplies `replacements`, and `similarities` if its check is not on the whole text.
    """

    stop_words: Literal["nltk", "textfooler"] = "nltk"
    probe_all_words: bool = False  # as TextAttack did up to 0.3.5, which costs more queries
    min_similarity: float = -1.0

    probe: ClassVar[Literal["delete", "unk"]] = "delete"

    def prepare(self) -> tuple[Collection[str], list[str]]:
        return [*self.needs, *["stop_words"] * (self.stop_words == "nltk")], list(self.notes)

    async def replacements(self, target: Target, current: Text, index: int) -> list[str]:
        raise NotImplementedError

    async def similarities(self, target: Target, current: Text, index: int, words: list[str]) -> list[float]:
        texts = [current.replace(index, word).joined for word in words]
        return await target.similarities(target.text.joined, texts)

    def max_changes(self, target: Target) -> float:
        return target.max_changes

    async def run(self, target: Target) -> Text:
        best = target.clean
        ranking = await self.ranking(target)
        for done, index in enumerate(ranking, 1):
            target.progress = done / len(ranking)
            if not target.queries_left or len(best.text.edits) >= self.max_changes(target):
                break
            similarity = await self.candidates(target, best.text, index)
            ranked = sorted(await target.query(list(similarity)), key=lambda each: -each.score)
            improving = [each for each in ranked if each.score > best.score]
            better = await target.first_allowed(improving, building=True)
            if better and better.flipped:
                return await self.most_similar_flip(target, ranked[_position(ranked, better) :], similarity)
            best = better or best
        return best.text

    async def ranking(self, target: Target) -> list[int]:
        stop_words = target.resources.stop_words if self.stop_words == "nltk" else TEXTFOOLER_STOP_WORDS
        text = target.text
        words = text.words  # as in TextAttack, where "Was" is no stop word
        every: Sequence[int] = range(len(words))
        if target.protocol.threat_models:
            words, every = [word.lower().replace("’", "'") for word in words], target.positions
        editable = [index for index in target.positions if words[index] not in stop_words]
        probed = every if self.probe_all_words else editable
        scores: list[float] = []
        while len(scores) < len(probed) and target.queries_left:
            probes = [self.hidden(text, index) for index in probed[len(scores) :][:PROBES_AT_ONCE]]
            scores += [each.score for each in await target.query(probes)]
        importance = dict(zip(probed, scores, strict=False))
        return sorted(editable, key=lambda index: -importance.get(index, -math.inf))

    def hidden(self, text: Text, index: int) -> Fields:
        return text.without(index) if self.probe == "delete" else text.replace(index, "[UNK]").fields

    async def candidates(self, target: Target, current: Text, index: int) -> dict[Text, float]:
        """One word's edits that pass the attack's own constraints, in text order, with their similarity."""
        words = [
            word for word in await self.replacements(target, current, index) if word != current.words[index]
        ]
        cosines = await self.similarities(target, current, index, words)
        passed = [
            (current.replace(index, word), cosine)
            for word, cosine in zip(words, cosines, strict=True)
            if cosine >= self.min_similarity
        ]
        return dict(sorted(passed, key=lambda pair: pair[0].fields))

    async def most_similar_flip(
        self, target: Target, ranked: Sequence[Scored[Text]], similarity: dict[Text, float]
    ) -> Text:
        """`ranked` starts with a flip that is within the limits."""
        flips = list(takewhile(lambda each: each.flipped, ranked))
        closest = await target.first_allowed(sorted(flips, key=lambda each: -similarity[each.text]))
        return (closest or ranked[0]).text


def _position(ranked: Sequence[Scored[Text]], chosen: Scored[Text]) -> int:
    return next(index for index, each in enumerate(ranked) if each is chosen)
