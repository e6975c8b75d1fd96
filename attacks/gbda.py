from collections.abc import Collection, Sequence
from typing import ClassVar

from bench import Fields, Scored, Target, merged, register_attack, setting

from ._objective import Objective, Optimisation
from ._splice import Place, splice


@register_attack(
    "gbda",
    title="GBDA",
    paper="Guo et al. 2021, Gradient-based Adversarial Attacks against Text Transformers",
)
class GBDA(Optimisation):
    """Optimises a distribution over token sequences by gradient descent, then samples it (Guo et al. 2021).

    Special tokens are never offered, the similarity loss comes from a pretrained encoder, and tokens are
    spliced into the original. Queries are the distinct hard samples tried; soft passes are not counted.
    """

    needs: ClassVar[Collection[str]] = ("lm",)
    frozen_column: ClassVar[str | None] = "hypothesis"
    max_in_flight: ClassVar[int | None] = 16

    check_every: int | None = setting(None, ge=1)  # try a few samples this often, and stop at a success
    transfer_from: str | None = None  # optimise on this model: "finetune", or a checkpoint

    def passes(self, words: float) -> float:
        return 5 * self.steps * self.soft_samples  # forward and back through three models

    def surrogate(self) -> str | None:
        return self.transfer_from

    async def run(self, target: Target) -> Fields | None:
        objective = target.shared(self, lambda: Objective(self, target))
        encoded, places = target.model.tokenizer.with_offsets(target.text.fields)
        free = _free_places(places, target.limits.editable)
        if not free or not target.queries_left:
            return None
        distribution = objective.start(target, list(free), [place is not None for place in places])
        tried: dict[Fields, Scored[Fields] | None] = {target.text.fields: None}
        for step in range(1, self.steps + 1):
            await merged(objective.step, [distribution], patient=True)
            target.progress = step / self.steps
            if step < self.steps and not (self.check_every and step % self.check_every == 0):
                continue
            for tokens in distribution.hard_samples(
                self.hard_samples if step == self.steps else self.soft_samples
            ):
                changed = [
                    (at, token) for at, token in zip(free, tokens, strict=True) if token != encoded.ids[at]
                ]
                text = splice(
                    target.text.fields, [(free[at], objective.spellings[token]) for at, token in changed]
                )
                if text in tried or target.limits.broken_by(text) or not target.queries_left:
                    continue
                (scored,) = await target.query([text])
                tried[text] = scored
                if scored.flipped and await target.first_allowed([scored]):
                    return text
        best = await target.first_allowed(sorted(filter(None, tried.values()), key=lambda each: -each.score))
        return best.text if best else None


def _free_places(places: Sequence[Place | None], editable: Collection[int]) -> dict[int, Place]:
    """The tokens that may change. Those that share a character, as the bytes of an emoji do, may not."""

    def overlap(left: Place | None, right: Place | None) -> bool:
        return bool(left and right and left[0] == right[0] and left[2] > right[1])

    neighbours = zip([None, *places], places, [*places[1:], None], strict=False)
    return {
        at: place
        for at, (before, place, after) in enumerate(neighbours)
        if place
        and place[0] in editable
        and place[1] < place[2]
        and not (overlap(before, place) or overlap(place, after))
    }
