"""The resources that a grid's attacks need, each found once and built once."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from ..grid.grid import Grid
from ..jobs.base import Node
from ..jobs.training import BuildJob
from ..records.shards import Precision
from ..registry.fingerprint import identity
from ..registry.sources import is_harness
from ..resources.bundle import Supply
from ..resources.finder import Finder
from .dataset import Prepared


class Stocked(NamedTuple):
    supply: Supply
    builder: Node | None
    dataset: str | None  # None if it serves them all


class Stock:
    def __init__(self, grid: Grid, finder: Finder, precision: Precision, nodes: list[Node]) -> None:
        self.finder, self.precision, self.nodes = finder, precision, nodes
        self.resource = cache(grid.resource)
        self._identified = cache(lambda resource: resource.identify(finder))
        self.stocked: dict[tuple[str, ...], Stocked] = {}

    def get(self, name: str, data: Prepared, victim: str = "") -> Stocked:
        resource, finder = self.resource(name), self.finder
        key = (name, data.spec.name, victim)[: ("run", "dataset", "model").index(resource.scope) + 1]
        if key not in self.stocked:
            is_local = resource.scope != "run"
            if is_local:
                finder = replace(finder, dataset=data.spec.name, texts=data.texts, victim="".join(key[2:]))
            supply, builder = Supply(resource, resource.find(finder)), None
            if (passes := supply.found.build_passes) is not None:
                job = BuildJob(self.precision, supply, data.task.max_length * is_local)
                _, tokens = data.lengths(is_training=True)
                self.nodes.append(builder := Node(" ".join([job.kind, *key]), job, passes, tokens=tokens))
            self.stocked[key] = Stocked(supply, builder, data.spec.name if is_local else None)
        return self.stocked[key]

    def for_attack(
        self, needs: Collection[str], data: Prepared, victim: str
    ) -> tuple[dict[str, Supply], dict[str, Any]]:
        """With the referee's encoder, and by role the jobs that build them. A function has no `victim`."""
        names = [name for name in ("encoder", *needs) if victim or self.resource(name).scope != "model"]
        stocked = {name: self.get(name, data, victim) for name in names}
        builders = {f"resource {name}": each.builder for name, each in stocked.items()}
        return {name: each.supply for name, each in stocked.items()}, builders

    def identify(self, needs: Collection[str], with_files: bool = True) -> dict[str, Any]:
        """What two runs of an attack must agree on. A run's resources are also compared by themselves."""
        facts: dict[str, Any] = {}
        for resource in map(self.resource, ("encoder", *needs)):
            shared = self.stocked.get((resource.name,))
            if with_files or not (shared and shared.supply.found.file and is_harness(type(resource))):
                facts |= self._identified(resource)
            if not is_harness(type(resource)):
                facts[f"{resource.name} code"] = identity(resource)
        return facts
