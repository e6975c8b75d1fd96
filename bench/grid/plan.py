"""From a grid to its graph of jobs."""

import dataclasses
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .. import store
from ..assets import Asset
from ..data.catalog import DatasetSpec
from ..engine.victim import call_function
from ..errors import BenchError
from ..jobs.attacking import AttackJob, Shard, TransferJob
from ..jobs.base import Job, Node
from ..jobs.checks import AuditJob, MeaningJob, contradiction_class
from ..jobs.hardware import Precision
from ..jobs.training import LanguageModelJob, TrainJob
from ..jobs.victims import VictimSpec
from ..plugins.attack import Attack
from ..plugins.defense import Defense
from ..plugins.fingerprint import identity
from ..plugins.registry import ATTACKS, DEFENSES
from ..protocols import Protocol
from ..store import TRANSFER
from ..training.settings import TrainingSettings
from .checkpoints import class_order, model_labels
from .grid import Row
from .inputs import Inputs

SURROGATE_SEED = 1_000_003
MAX_JOBS = 300_000
QUERIES_PER_EXAMPLE, PASSES_PER_TRAINING_ROW = 60, 2  # for costs only


@dataclass
class Contestant:
    """A row with one seed, and the jobs that fill it."""

    row: Row
    seed: int
    victim: VictimSpec
    model: Node | None
    audit: Node | None = None
    cells: dict[str, list[Node]] = field(default_factory=dict)
    meaning: dict[str, list[Node]] = field(default_factory=dict)


class Plan:
    def __init__(self, inputs: Inputs, precision: Precision) -> None:
        self.inputs, self.grid, self.precision = inputs, inputs.grid, precision
        self.nodes: list[Node] = []
        self.prepared_attacks = {name: attack.prepare() for name, attack in self.grid.attacks.items()}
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
        self.language_models: dict[str, tuple[dict[str, Asset], Node | None]] = {}
        self._trained: dict[str, Node] = {}

    def add_jobs(self) -> None:
        for row, seed in self.entries:
            contestant = self._contestant(row, seed)
            self.contestants.append(contestant)
            job = AuditJob(contestant.victim, self.grid.protocol, not (row.is_trained or row.label_map))
            contestant.audit = self._add(f"{row.name} seed {seed}", job, 500, contestant)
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

    def _contestant(self, row: Row, seed: int) -> Contestant:
        if row.is_trained:
            model = self._train(row.name.removesuffix(f" epoch={row.epoch}"), row.defense, row.training, seed)
            return Contestant(row, seed, VictimSpec(self.task, row.defense, row.epoch), model)
        if row.checkpoint:
            theirs = model_labels(
                row.checkpoint, self.inputs.config(row.checkpoint) or {"num_labels": len(self.task.labels)}
            )
        else:
            theirs = [
                str(index)
                for index in range(call_function(row.function, [self.task.reference[0].fields]).shape[1])
            ]
        order = class_order(self.task.labels, theirs, row.label_map)
        checkpoint = self.inputs.model(row.checkpoint) if row.checkpoint else None
        return Contestant(
            row, seed, VictimSpec(self.task, row.defense, None, checkpoint, row.function, order), None
        )

    def _train(self, name: str, defense: Defense, settings: TrainingSettings, seed: int) -> Node:
        key = store.digest([identity(defense), dataclasses.asdict(settings), seed])
        if key in self._trained:
            return self._trained[key]
        extras: dict[str, Any] = {}
        finetuned = None
        if defense.starts_from_finetune:
            finetuned = self._train("finetune", self._finetune, settings, seed)
            extras["finetuned"] = VictimSpec(self.task, self._finetune)
        if attack_name := defense.training_attack():
            attack = self.grid.plugin(ATTACKS, attack_name)
            needs = attack.prepare()[0]
            if "lm" in needs or attack.surrogate():
                raise BenchError(
                    f"{name}: an attack used in training cannot need a language model or a surrogate"
                )
            extras |= {"attack": attack, "resources": self.inputs.resources(needs)}
        base, data = (
            self.inputs.model(self.grid.file.model),
            self.inputs.training_data(self.prepared, settings.rows),
        )
        job = TrainJob(base, data, self.task, settings, self.plan.precision, seed, defense, **extras)
        rows = min(settings.rows or math.inf, len(self.prepared.data.train))
        cost = rows * settings.epochs * PASSES_PER_TRAINING_ROW * defense.cost
        self._trained[key] = self._add(
            name if seed == SURROGATE_SEED else f"{name} seed {seed}", job, cost, finetuned=finetuned
        )
        return self._trained[key]

    @cached_property
    def _finetune(self) -> Defense:
        return self.grid.plugin(DEFENSES, "finetune")

    @cached_property
    def _surrogate(self) -> Contestant:
        settings = dataclasses.replace(self.grid.training, score_epochs=False)
        return self._contestant(Row("surrogate", self._finetune, settings), SURROGATE_SEED)

    def _add_attacks(self, contestant: Contestant) -> None:
        for name, attack in self.grid.attacks.items():
            source = self._gradient_source(attack)
            needs = self.plan.prepared_attacks[name][0]
            resources, lm = self.inputs.resources(needs), None
            if "lm" in needs and not (row := (source or contestant).row).function:
                lm_resources, lm = self._language_model(row.checkpoint or self.grid.file.model)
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

    def _gradient_source(self, attack: Attack) -> Contestant | None:
        if (name := attack.surrogate()) in (None, "finetune"):
            return self._surrogate if name else None
        return self._contestant(
            Row("surrogate", self._finetune, self.grid.training, checkpoint=name), SURROGATE_SEED
        )

    def _language_model(self, victim: str) -> tuple[dict[str, Asset], Node | None]:
        if victim not in self.language_models:
            base, corpus, names = (
                self.inputs.model(victim),
                self.inputs.corpus(self.spec, self.prepared),
                self.grid.resources,
            )
            resources, node = {"base_model": base, "corpus": corpus}, None
            if pretrained := self.inputs.pretrained_lm(victim):
                resources["lm"] = pretrained
            else:
                settings = TrainingSettings(epochs=names.lm_epochs, learning_rate=2e-3, weight_decay=0.1)
                job = LanguageModelJob(
                    base, corpus, self.task, settings, self.plan.precision, 0, names.lm_must_beat_bigram
                )
                rows = min(names.lm_rows, len(self.prepared.data.train) or names.lm_rows)
                node = self._add(f"for {base.name}", job, rows * names.lm_epochs * PASSES_PER_TRAINING_ROW)
            self.language_models[victim] = resources, node
        return self.language_models[victim]

    def _add_transfer(self, contestant: Contestant) -> None:
        if not self._surrogate.cells:
            self._add_attacks(self._surrogate)
        contestant.cells[TRANSFER] = []
        for index, shard in enumerate(self.shards):
            job = TransferJob(*self._shard_arguments(contestant, shard, self.inputs.resources(())))
            sources: Any = {f"source {name}": nodes[index] for name, nodes in self._surrogate.cells.items()}
            node = self._add(
                self._shard_name(contestant, "", index), job, 10 * len(shard.examples), contestant, **sources
            )
            contestant.cells[TRANSFER].append(node)

    def _add_meaning(self, contestant: Contestant) -> None:
        name = self.grid.resources.nli
        config = self.inputs.config(name)
        job = MeaningJob(self.inputs.model(name), contradiction_class(name, config) if config else 0)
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
        seed = "" if contestant.seed == SURROGATE_SEED else f"seed {contestant.seed}"
        return " ".join(
            filter(None, [contestant.row.name, seed, attack, f"shard {index + 1}/{len(self.shards)}"])
        )
