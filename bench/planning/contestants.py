"""The models of one dataset, given or trained, and the jobs that train them."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .. import store
from ..errors import BenchError
from ..grid.grid import Entrant
from ..jobs.base import Node
from ..jobs.training import TrainJob
from ..jobs.victims import VictimSpec
from ..plugins.attack import ATTACKS, Attack
from ..plugins.defense import DEFENSES, Defense
from ..registry.fingerprint import identity
from ..training.settings import TrainingSettings
from .dataset import Prepared
from .supplies import Stock

SURROGATE_SEED = 1_000_003
PASSES_PER_TRAINING_ROW = 3  # a backward pass costs two


@dataclass
class Contestant:
    """A row with one seed, and the jobs that fill it."""

    row: Entrant
    seed: int
    victim: VictimSpec
    model: Node | None
    audit: Node | None = None
    cells: dict[str, list[Node]] = field(default_factory=dict)
    meaning: dict[str, list[Node]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return _with_seed(self.row.name, self.seed)


class Models:
    """Each model is trained once, however many rows and attacks ask for it. `add` puts a job in the plan."""

    def __init__(self, prepared: Prepared, stock: Stock, add: Callable[..., Node]) -> None:
        self.prepared, self.stock, self._add = prepared, stock, add
        self.grid, self.finder, self.task = prepared.grid, prepared.finder, prepared.task
        self._trained: dict[str, Node] = {}

    def contestant(self, row: Entrant, seed: int) -> Contestant:
        if row.is_trained:
            model = self._train(row.name.removesuffix(f" epoch={row.epoch}"), row.defense, row.training, seed)
            return Contestant(row, seed, VictimSpec(self.task, row.defense, row.epoch), model)
        return self._given(row, seed, self.prepared.class_orders[row.name])

    def _given(self, row: Entrant, seed: int, order: tuple[int, ...]) -> Contestant:
        checkpoint = self.finder.model(row.checkpoint) if row.checkpoint else None
        victim = VictimSpec(self.task, row.defense, None, checkpoint, row.function, order)
        return Contestant(row, seed, victim, None)

    @cached_property
    def surrogate(self) -> Contestant:
        settings = dataclasses.replace(self.grid.training, score_epochs=False)
        return self.contestant(Entrant("surrogate", self._finetune, settings), SURROGATE_SEED)

    def gradient_source(self, attack: Attack) -> Contestant | None:
        """The model that an attack optimises on, if that is not its victim."""
        if (name := attack.surrogate()) in (None, "finetune"):
            return self.surrogate if name else None
        row = Entrant("surrogate", self._finetune, self.grid.training, checkpoint=name)
        _, orders = self.prepared.matched([row])
        return self._given(row, SURROGATE_SEED, orders[row.name])

    @cached_property
    def _finetune(self) -> Defense:
        return self.grid.plugin(DEFENSES, "finetune")

    def _train(self, name: str, defense: Defense, settings: TrainingSettings, seed: int) -> Node:
        key = store.digest([identity(defense), dataclasses.asdict(settings), seed])
        if key in self._trained:
            return self._trained[key]
        extras: dict[str, Any] = {}
        needs: dict[str, Any] = {}
        if defense.starts_from_finetune:
            needs["finetuned"] = self._train("finetune", self._finetune, settings, seed)
            extras["finetuned"] = VictimSpec(self.task, self._finetune)
        if attack_name := defense.training_attack():
            attack = self.grid.plugin(ATTACKS, attack_name)
            if attack.surrogate():
                raise BenchError(f"{name}: an attack used in training cannot need a surrogate")
            rules = self.grid.rules(attack.threat)
            needed = [*attack.prepare()[0], *rules.needs]
            supplies, builders = self.stock.for_attack(needed, self.prepared, self.grid.file.model)
            extras |= {"attack": attack, "rules": rules, "supplies": supplies}
            needs |= builders
        base, data = self.finder.model(self.grid.file.model), self.prepared.training_data(settings.rows)
        job = TrainJob(self.stock.precision, base, data, self.task, settings, seed, defense, **extras)
        rows = min(settings.rows or math.inf, len(self.prepared.data.train))
        passes = rows * PASSES_PER_TRAINING_ROW * defense.passes(settings.epochs)
        self._trained[key] = node = self._add(_with_seed(name, seed), job, passes, **needs)
        _, node.tokens = self.prepared.lengths(is_training=True)
        return node


def _with_seed(name: str, seed: int) -> str:
    return name if seed == SURROGATE_SEED else f"{name} seed {seed}"
