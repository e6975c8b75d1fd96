import math
from typing import ClassVar

from bench import Attack, Fields, Target, register_attack, setting

from ._labels import LabelSearch

OWN_LIMIT = 0.25  # of the words, where the protocol sets none


@register_attack(
    "texthacker",
    title="TextHacker",
    paper="Yu et al. 2022, TextHacker: Learning based Hybrid Local Search Algorithm for Text Hard-label "
    "Adversarial Attack",
)
class TextHacker(Attack):
    """Swaps words at random until the label flips, then learns which swaps to take back (Yu et al. 2022).

    It reads only labels. Its swaps are those of the threat model, and its first texts swap from 30% of
    the words to all of them.
    """

    threat: ClassVar[str] = "synonym"
    reads = "labels"

    queries: int = setting(2000, ge=1)

    def passes(self, words: float) -> float:
        return self.queries

    async def run(self, target: Target) -> Fields | None:
        most = (
            target.max_changes if target.max_changes < math.inf else max(1, OWN_LIMIT * len(target.positions))
        )
        found = await LabelSearch(target, self.queries).run(enough=1)
        return target.space.fields(found) if found and len(found) <= most else None
