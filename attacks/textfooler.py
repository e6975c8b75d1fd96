import math
from collections.abc import Collection
from typing import ClassVar, Literal

from bench import GreedyAttack, Target, Text, register_attack, setting

from ._synonyms import synonyms


@register_attack("textfooler", title="TextFooler", paper="Jin et al. 2020, Is BERT Really Robust?")
class TextFooler(GreedyAttack):
    """Swaps the most important words for synonyms (Jin et al. 2020), following TextAttack's recipe.

    The grid's sentence encoder stands in for USE, and the neighbour table applies the word-cosine floor.
    """

    needs: ClassVar[Collection[str]] = ("synonyms",)
    frozen_column: ClassVar[str | None] = "premise"

    neighbours: int = setting(50, ge=1)
    part_of_speech: bool = True
    stop_words: Literal["nltk", "textfooler"] = "textfooler"
    min_similarity: float = round(math.cos(math.pi * (1 - 0.840845057)), 7)  # the recipe's angular limit
    window: int = setting(15, ge=1)

    def prepare(self) -> tuple[Collection[str], list[str]]:
        needs, notes = super().prepare()
        return [*needs, *["tagger"] * self.part_of_speech], notes

    async def replacements(self, target: Target, current: Text, index: int) -> list[str]:
        words = synonyms(target, index, self.neighbours)
        return target.resources.tagger.fitting(current.words, index, words) if self.part_of_speech else words

    async def similarities(self, target: Target, current: Text, index: int, words: list[str]) -> list[float]:
        if len(current.words) < self.window:
            return [1.0] * len(words)
        return await self.window_similarities(target, current, current, index, words)

    async def window_similarities(
        self, target: Target, reference: Text, current: Text, index: int, words: list[str]
    ) -> list[float]:
        before, after = current.around(index, self.window)
        original = reference.words[index].join(reference.around(index, self.window))
        return await target.similarities(original, [before + word + after for word in words])
