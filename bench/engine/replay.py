"""Transfer: the texts that fooled a surrogate, tried on another victim."""

from ..errors import BenchError
from ..example import Fields
from ..plugins.attack import Attack
from ..records.shards import Record
from .target import NotApplicable, Target


class Replay(Attack):
    sources: list[Record]  # of each attack on the surrogate

    async def run(self, target: Target) -> Fields | None:
        records = [record for record in self.sources if record.example_id == target.id]
        scored = await target.query([record.final for record in records if record.outcome == "success"])
        best = await target.first_allowed(sorted(scored, key=lambda each: (not each.flipped, -each.score)))
        if not (best and best.flipped):  # then a text that was never made is no sign of robustness
            if errors := [record.note for record in records if record.outcome == "error"]:
                raise BenchError(f"an attack on the surrogate failed: {errors[0]}")
            if all(record.outcome == "not_applicable" for record in records):
                raise NotApplicable("no attack could run on the surrogate")
        return best.text if best else None
