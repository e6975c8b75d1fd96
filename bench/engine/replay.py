"""Transfer: the texts that fooled a surrogate, tried on another victim."""

from collections.abc import Iterable
from typing import Any

from ..errors import BenchError
from ..example import Fields, as_fields
from ..plugins.attack import Attack
from .target import NotApplicable, Target


class Replay(Attack):
    sources: dict[int, list[dict[str, Any]]]  # by example id, the record of each attack on the surrogate

    @classmethod
    def of(cls, records: Iterable[dict[str, Any]]) -> Replay:
        sources: dict[int, list[dict[str, Any]]] = {}
        for record in records:
            sources.setdefault(record["example_id"], []).append(record)
        return cls(sources=sources)

    async def run(self, target: Target) -> Fields | None:
        records = self.sources[target.id]
        scored = await target.query(
            [as_fields(record["adversarial"]) for record in records if record["outcome"] == "success"]
        )
        best = await target.first_allowed(sorted(scored, key=lambda each: (not each.flipped, -each.score)))
        if not (best and best.flipped):  # then a text that was never made is no sign of robustness
            if errors := [record["note"] for record in records if record["outcome"] == "error"]:
                raise BenchError(f"an attack on the surrogate failed: {errors[0]}")
            if all(record["outcome"] == "not_applicable" for record in records):
                raise NotApplicable("no attack could run on the surrogate")
        return best.text if best else None
