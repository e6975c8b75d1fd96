import heapq
import math
from collections.abc import Collection, Sequence
from typing import ClassVar, Literal

from bench import GreedyAttack, Target, Text, register_attack, setting, words_of

MIN_WORD_COSINE = 0.4


def best_combinations(positions: Sequence[Sequence[tuple[str, float]]], count: int) -> list[tuple[str, ...]]:
    """The sequences with the highest summed score. A beam is exact here, since positions are independent."""
    beam: list[tuple[float, tuple[str, ...]]] = [(0.0, ())]
    for options in positions:
        # With both lists sorted, pair (i, j) is beaten by (i + 1)(j + 1) - 1 others.
        extended = [
            (total + score, (*tokens, token))
            for rank, (total, tokens) in enumerate(beam)
            for token, score in options[: count // (rank + 1)]
        ]
        beam = heapq.nlargest(count, extended, key=lambda entry: entry[0])
    return [tokens for _, tokens in beam]


@register_attack(
    "bert-attack",
    title="BERT-Attack",
    paper="Li et al. 2020, BERT-ATTACK: Adversarial Attack Against BERT Using BERT",
)
class BertAttack(GreedyAttack):
    """Swaps the most important words for a masked language model's guesses (Li et al. 2020).

    It follows TextAttack's recipe with the paper's 48 candidates. For a word of several pieces it takes
    the likeliest combinations, where TextAttack takes the first that it enumerates. Where there is a
    meaning gate, a guess must also be near the old word, as in the authors' code: the gate lets through
    an unrelated word that merely takes the sense away.
    """

    needs: ClassVar[Collection[str]] = ("masked_lm",)
    probe: ClassVar[Literal["delete", "unk"]] = "unk"
    cost: ClassVar[float] = 5.0

    top_k: int = setting(48, ge=1)
    max_changed_share: float = setting(0.4, gt=0, le=1)
    min_similarity: float = 0.2

    def max_changes(self, target: Target) -> float:
        return min(target.max_changes, math.ceil(self.max_changed_share * len(target.text.words)))

    async def replacements(self, target: Target, current: Text, index: int) -> list[str]:
        pieces = await target.predict_pieces(current, index, self.top_k)
        if not pieces:
            return []
        spell = target.resources.masked_lm.spell
        spelled = [spell(tokens) for tokens in best_combinations(pieces, self.top_k)]
        words = [word for word in spelled if len(words_of(word)) == 1]
        if not target.protocol.meaning_gate:
            return words
        cosines = await target.similarities(current.words[index], words)
        return [word for word, cosine in zip(words, cosines, strict=True) if cosine >= MIN_WORD_COSINE]
