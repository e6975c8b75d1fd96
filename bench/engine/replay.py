"""Transfer: the texts that fooled a surrogate, tried on another victim."""

from ..example import Fields
from ..plugins.attack import Attack
from .target import Target


class Replay(Attack):
    texts: dict[int, list[Fields]]  # by example id

    async def run(self, target: Target) -> Fields | None:
        scored = await target.query(self.texts.get(target.id, []))
        best = await target.first_allowed(sorted(scored, key=lambda each: (not each.flipped, -each.score)))
        return best.text if best else None
