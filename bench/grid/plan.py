"""From a grid to its graph of jobs."""

import math
from collections.abc import Iterator
from typing import Any

from .. import store
from ..assets import Asset
from ..data.catalog import DatasetSpec
from ..errors import BenchError
from ..jobs.attacking import AttackJob, Shard, TransferJob
from ..jobs.audit import AuditJob
from ..jobs.base import Job, Node
from ..jobs.hardware import Precision
from ..jobs.meaning import MeaningJob, contradiction_class
from ..jobs.victims import VictimSpec
from ..models.hub import MissingModel
from ..protocols import Protocol
from ..store import TRANSFER
from .contestants import Contestant, Models
from .inputs import Inputs

MAX_JOBS = 300_000
QUERIES_PER_EXAMPLE = 60  # for costs only


class Plan:
    def __init__(self, inputs: Inputs, precision: Precision) -> None:
        self.inputs, self.grid, self.precision = inputs, inputs.grid, precision
        self.nodes: list[Node] = []
        self.prepared_attacks = {name: attack.prepare() for name, attack in self.grid.attacks.items()}
        try:
            self._add_datasets()
        except MissingModel:
            self.inputs.require_models(self._model_names())
            raise

    def _model_names(self) -> Iterator[str]:
        grid, names = self.grid, self.grid.resources
        needs = {need for needs, _ in self.prepared_attacks.values() for need in needs}
        for source in (attack.surrogate() for attack in grid.attacks.values()):
            yield from [grid.file.model if source == "finetune" else source] if source else []
        yield from (row.checkpoint or grid.file.model for row in grid.all_rows if not row.function)
        yield names.encoder
        yield from [names.masked_lm] if "masked_lm" in needs else []
        yield from [names.lm] if "lm" in needs and names.lm else []
        yield from [names.nli] if grid.file.meaning_check else []

    def _add_datasets(self) -> None:
        self.datasets = [DatasetPlan(self, spec) for spec in self.grid.datasets]
        shards = sum(len(each.shards) * len(each.entries) for each in self.datasets)
        if shards * (len(self.grid.attacks) + 1) * (1 + self.grid.file.meaning_check) > MAX_JOBS:
            raise BenchError(f"the grid has more than {MAX_JOBS:,} jobs: split it, or raise grid.shard_size")
        for dataset in self.datasets:
            dataset.add_jobs()


class DatasetPlan:
    def __init__(self, plan: Plan, spec: DatasetSpec) -> None:
        self.plan, self.spec, self.grid, self.inputs = plan, spec, plan.grid, plan.inputs
        rows, seeds, size = self.grid.rows[spec.name], self.grid.file.seeds, self.grid.file.shard_size
        self.entries = [(row, seed) for row in rows for seed in (seeds if row.is_trained else seeds[:1])]
        transfers = any(attack.surrogate() == "finetune" for attack in self.grid.attacks.values())
        self.trains = transfers or any(row.is_trained for row in rows)
        self.prepared = self.inputs.dataset(spec, self.trains)
        self.task, sample = self.prepared.task, self.prepared.sample
        pieces = [sample[start : start + size] for start in range(0, len(sample), size)]
        self.shards = [Shard(piece, store.digest(piece)) for piece in pieces]
        self.length = math.fsum(len(" ".join(each.fields)) for each in sample) / len(sample) / 100 + 0.2
        self.contestants: list[Contestant] = []
        self.models = Models(self.inputs, spec, self.prepared, plan.precision, self._add)

    def add_jobs(self) -> None:
        for row, seed in self.entries:
            contestant = self.models.contestant(row, seed)
            self.contestants.append(contestant)
            job = AuditJob(contestant.victim, self.grid.protocol, not (row.is_trained or row.label_map))
            contestant.audit = self._add(contestant.name, job, 500, contestant)
            self._add_attacks(contestant)
            if self.grid.has_transfer:
                self._add_transfer(contestant)
            if self.grid.file.meaning_check:
                self._add_meaning(contestant)

    def _add(
        self, name: str, job: Job, cost: float, of: Contestant | None = None, **needs: Node | None
    ) -> Node:
        if of:
            # A given model's labels are checked first, since a wrong pairing stops the run.
            needs |= {"model": of.model} if of.model else {"audit": of.audit}
        present = {role: node for role, node in needs.items() if node}
        node = Node(f"{job.kind} {self.spec.name} {name}", job, cost * self.length, present, of and id(of))
        self.plan.nodes.append(node)
        return node

    def _add_attacks(self, contestant: Contestant) -> None:
        for name, attack in self.grid.attacks.items():
            source = self.models.gradient_source(attack)
            needs = self.plan.prepared_attacks[name][0]
            resources, lm = self.inputs.resources(needs), None
            if "lm" in needs and not (row := (source or contestant).row).function:
                lm_resources, lm = self.models.language_model(row.checkpoint or self.grid.file.model)
                resources |= lm_resources
            contestant.cells[name] = [
                self._add(
                    self._shard_name(contestant, name, index),
                    AttackJob(
                        *self._shard_arguments(contestant, shard, resources),
                        attack,
                        source.victim if source else None,
                    ),
                    len(shard.examples) * QUERIES_PER_EXAMPLE * attack.cost,
                    contestant,
                    lm=lm,
                    surrogate=source.model if source else None,
                )
                for index, shard in enumerate(self.shards)
            ]

    def _add_transfer(self, contestant: Contestant) -> None:
        if not self.models.surrogate.cells:
            self._add_attacks(self.models.surrogate)
        contestant.cells[TRANSFER] = []
        for index, shard in enumerate(self.shards):
            job = TransferJob(*self._shard_arguments(contestant, shard, self.inputs.resources(())))
            sources: Any = {
                f"source {name}": nodes[index] for name, nodes in self.models.surrogate.cells.items()
            }
            node = self._add(
                self._shard_name(contestant, "", index), job, 10 * len(shard.examples), contestant, **sources
            )
            contestant.cells[TRANSFER].append(node)

    def _add_meaning(self, contestant: Contestant) -> None:
        name = self.grid.resources.nli
        config = self.inputs.config(name)
        contradiction = contradiction_class(name, config) if config else 0
        job = MeaningJob(self.inputs.model(name), contradiction, self.plan.precision.training)
        for attack, nodes in contestant.cells.items():
            contestant.meaning[attack] = [
                self._add(
                    self._shard_name(contestant, attack, index), job, 40 * len(shard.examples), shard=node
                )
                for index, (shard, node) in enumerate(zip(self.shards, nodes, strict=True))
            ]

    def _shard_arguments(
        self, contestant: Contestant, shard: Shard, resources: dict[str, Asset]
    ) -> tuple[VictimSpec, Shard, Protocol, dict[str, Asset], Precision, int]:
        return contestant.victim, shard, self.grid.protocol, resources, self.plan.precision, contestant.seed

    def _shard_name(self, contestant: Contestant, attack: str, index: int) -> str:
        return " ".join(filter(None, [contestant.name, attack, f"shard {index + 1}/{len(self.shards)}"]))
