"""From a grid to its graph of jobs."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from .. import store
from ..data.catalog import DatasetSpec
from ..errors import BenchError
from ..grid.grid import Grid
from ..grid.rows import Entrant
from ..jobs.attacking import AttackJob, Shard, TransferJob
from ..jobs.audit import AuditJob
from ..jobs.base import Job, Node
from ..jobs.meaning import MeaningJob
from ..models.finding import MissingModel
from ..plugins.attack import Attack
from ..records.manifest import TRANSFER
from ..records.shards import REWRITE, Precision
from ..resources.finder import Finder
from ..victims.source import FORMS
from .contestants import Contestant, Models
from .dataset import Prepared
from .supplies import Stock

MAX_JOBS = 300_000
type ShardJobs = Sequence[tuple[Job, dict[str, Any]]]  # for each shard, its job and the nodes that it needs


class Plan:
    def __init__(self, grid: Grid, finder: Finder, precision: Precision) -> None:
        self.grid, self.finder, self.precision = grid, finder, precision
        self.nodes: list[Node] = []
        self.stock = Stock(grid, finder, precision, self.nodes)
        self.rules = cache(grid.rules)
        self._prepared = cache(self._prepare)
        for attack in grid.attacks.values():  # so that one that cannot run is named before any download
            self._prepared(attack)
        try:
            self._add_datasets()
        except MissingModel:
            self._name_missing_models()
            raise

    @property
    def prepared_attacks(self) -> dict[str, tuple[list[str], list[str]]]:
        return {name: self._prepared(attack) for name, attack in self.grid.attacks.items()}

    @property
    def problems(self) -> list[str]:
        """Empty if every job finished, with no error on any example."""
        errors = [node.result.stored.first_error for node in self.nodes if node.result]
        return list(dict.fromkeys(filter(None, [node.failure for node in self.nodes] + errors)))

    def _prepare(self, attack: Attack) -> tuple[list[str], list[str]]:
        """The resources that it and its threat model need, and its notes."""
        needs, notes = attack.prepare()
        return [*needs, *self.rules(attack.threat).needs], notes

    def _name_missing_models(self) -> None:
        try:
            self.finder.require_models(self._model_names())
        except MissingModel as missing:
            if any(row.checkpoint in missing.causes for row in self.grid.all_rows):
                raise BenchError(f"{missing}. {FORMS}") from missing
            raise

    def _model_names(self) -> Iterator[str]:
        grid = self.grid
        yield from (grid.model_of(row) for row in grid.all_rows if not row.source)
        for source in filter(None, (attack.surrogate() for attack in grid.attacks.values())):
            yield (grid.training.start_from or grid.file.model) if source == "finetune" else source
        needed = [need for needs, _ in self.prepared_attacks.values() for need in needs]
        for name in ["encoder", *needed, *["nli"] * grid.file.meaning_check]:
            yield from self.stock.resource(name).models()

    def _add_datasets(self) -> None:
        self.datasets = [DatasetPlan(self, spec) for spec in self.grid.datasets]
        self.grid.pair_attacks([each.gives_labels(row) for each in self.datasets for row, _ in each.entries])
        shards = sum(len(each.shards) * len(each.entries) for each in self.datasets)
        if shards * (len(self.grid.attacks) + 1) * (1 + self.grid.file.meaning_check) > MAX_JOBS:
            raise BenchError(f"the grid has more than {MAX_JOBS:,} jobs: split it, or raise grid.shard_size")
        for dataset in self.datasets:
            dataset.add_jobs()


class DatasetPlan:
    def __init__(self, plan: Plan, spec: DatasetSpec) -> None:
        self.plan, self.spec, self.grid = plan, spec, plan.grid
        rows, size = self.grid.rows[spec.name], self.grid.file.shard_size
        self.entries = [(row, seed) for row in rows for seed in row.seeds]
        transfers = any(attack.surrogate() == "finetune" for attack in self.grid.attacks.values())
        self.trains = transfers or any(row.is_trained for row in rows)
        self.prepared = Prepared(self.grid, plan.finder, spec, self.trains)
        self.task, sample = self.prepared.task, self.prepared.sample
        pieces = [sample[start : start + size] for start in range(0, len(sample), size)]
        self.shards = [Shard(piece, store.digest(piece)) for piece in pieces]
        self.words, self.tokens = self.prepared.lengths(is_training=False)
        self.contestants: list[Contestant] = []
        self.models = Models(self.prepared, plan.stock, self._add)

    def gives_labels(self, row: Entrant) -> bool:
        return not row.is_trained and self.prepared.own_models[row.name].gives_labels

    def add_jobs(self) -> None:
        for row, seed in self.entries:
            contestant = self.models.contestant(row, seed)
            self.contestants.append(contestant)
            passes = 500 + len(self.prepared.others)
            contestant.audit = self._add(contestant.name, self._audit(contestant), passes, contestant)
            self._add_attacks(contestant, self.grid.attacks)
            if self.grid.has_transfer:
                self._add_transfer(contestant)
            if self.grid.file.meaning_check:
                self._add_meaning(contestant)

    def _audit(self, contestant: Contestant) -> AuditJob:
        row, file = contestant.row, self.grid.file
        is_raw = not row.is_trained and self.prepared.own_models[row.name].is_raw
        cut, rate = file.threshold, file.false_positive_rate
        if self.gives_labels(row) and (cut is not None or rate):
            raise BenchError(f"{row.name} gives only labels, so it has no score to set a threshold on")
        if is_raw and cut is None and not rate and not self.plan.finder.dry_run:
            raise BenchError(
                f"{row.name} gives one score that is no probability: say where it decides, "
                "with --evade LABEL and --threshold or --false-positive-rate"
            )
        label = self.task.goal_label
        raw_sign = 2 * contestant.victim.class_order[label] - 1 if is_raw and label is not None else 0
        if cut is not None and is_raw:
            cut *= raw_sign
        elif cut is not None:
            if not 0 < cut < 1:
                raise BenchError(f"{row.name} gives probabilities, so --threshold must lie between 0 and 1")
            cut = math.log(cut / (1 - cut))
        checks_labels = not (row.is_trained or row.label_map)
        return AuditJob(
            contestant.victim, self.grid.protocol, checks_labels, cut, rate, self.prepared.others, raw_sign
        )

    def _add(
        self, name: str, job: Job, passes: float, of: Contestant | None = None, **needs: Node | None
    ) -> Node:
        if of:
            # A given model's labels are checked first, since a wrong pairing stops the run.
            has_threshold = self.grid.file.threshold is not None or self.grid.file.false_positive_rate
            needs |= {"model": of.model, "audit": of.audit if has_threshold or not of.model else None}
        present = {role: node for role, node in needs.items() if node}
        node = Node(f"{job.kind} {self.spec.name} {name}", job, passes, present, of and id(of), self.tokens)
        self.plan.nodes.append(node)
        return node

    def _add_attacks(self, contestant: Contestant, attacks: dict[str, Attack]) -> None:
        for name, attack in attacks.items():
            source = self.models.gradient_source(attack)
            row = (source or contestant).row
            victim = "" if (source or contestant).victim.source else self.grid.model_of(row)
            needed, _ = self.plan.prepared_attacks[name]
            supplies, needs = self.plan.stock.for_attack(needed, self.prepared, victim)
            needs["surrogate"], surrogate = source and source.model, source.victim if source else None
            shared = self.plan.rules(attack.threat), supplies, self.plan.precision, contestant.seed
            jobs = [
                (AttackJob(contestant.victim, each, *shared, attack, surrogate), needs)
                for each in self.shards
            ]
            contestant.cells[name] = self._add_cell(contestant, name, jobs, attack.passes(self.words))

    def _add_transfer(self, contestant: Contestant) -> None:
        if not (cells := self.models.surrogate.cells):
            rewriting = {name: each for name, each in self.grid.attacks.items() if each.threat == REWRITE}
            self._add_attacks(self.models.surrogate, rewriting)
        rules = self.plan.rules(REWRITE)
        supplies, _ = self.plan.stock.for_attack(rules.needs, self.prepared, "")
        shared, jobs = (rules, supplies, self.plan.precision, contestant.seed), []
        for at, shard in enumerate(self.shards):
            sources = {f"source {name}": nodes[at] for name, nodes in cells.items()}
            jobs.append((TransferJob(contestant.victim, shard, *shared), sources))
        contestant.cells[TRANSFER] = self._add_cell(contestant, TRANSFER, jobs, 10)

    def _add_meaning(self, contestant: Contestant) -> None:
        job = MeaningJob(self.plan.stock.get("nli", self.prepared).supply, self.plan.precision)
        for attack, nodes in contestant.cells.items():
            jobs = [(job, {"shard": node}) for node in nodes]
            contestant.meaning[attack] = self._add_cell(contestant, attack, jobs, 40)

    def _add_cell(self, contestant: Contestant, attack: str, jobs: ShardJobs, passes: float) -> list[Node]:
        """`passes` is the cost of one example."""
        nodes = []
        for number, (shard, (job, needs)) in enumerate(zip(self.shards, jobs, strict=True), 1):
            name = f"{contestant.name} {attack} shard {number}/{len(self.shards)}"
            loaded = None if isinstance(job, MeaningJob) else contestant
            nodes.append(self._add(name, job, passes * len(shard.examples), loaded, **needs))
        return nodes
