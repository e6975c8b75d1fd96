"""The models of one dataset, given or trained, and the jobs that train them."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .. import store
from ..errors import BenchError
from ..grid.rows import Entrant
from ..jobs.base import Node
from ..jobs.rules import Rules
from ..jobs.training import Sparring, TrainJob
from ..jobs.victims import VictimSpec
from ..plugins.attack import Attack
from ..plugins.defense import DEFENSES, Defense
from ..registry.fingerprint import identity
from ..threat.withheld import OFFERED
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
            model = self._train(row, seed)
            return Contestant(row, seed, VictimSpec(self.task, row.defense, row.epoch), model)
        return self._given(row, seed, self._class_order(row))

    def _given(self, row: Entrant, seed: int, order: tuple[int, ...]) -> Contestant:
        return Contestant(row, seed, self._own_victim(row, row.defense, order), None)

    def _own_victim(self, row: Entrant, defense: Defense, order: tuple[int, ...]) -> VictimSpec:
        own = self.prepared.own_models[self._namesake(row).name]
        return VictimSpec(
            self.task, defense, None, own.checkpoint, own.source, order, own.reading, own.token, own.head
        )

    @cached_property
    def surrogate(self) -> Contestant:
        settings = dataclasses.replace(self.grid.training, score_epochs=False)
        return self.contestant(Entrant("surrogate", self._finetune, settings), SURROGATE_SEED)

    def gradient_source(self, attack: Attack) -> Contestant | None:
        """The model that an attack optimises on, if that is not its victim."""
        if (name := attack.surrogate()) in (None, "finetune"):
            return self.surrogate if name else None
        row = Entrant("surrogate", self._finetune, self.grid.training, checkpoint=name)
        return self._given(row, SURROGATE_SEED, self._class_order(row))

    def _class_order(self, row: Entrant) -> tuple[int, ...]:
        name = self._namesake(row).name
        return self.prepared.class_orders.get(name) or self.prepared.matched([row])[1][name]

    def _namesake(self, row: Entrant) -> Entrant:
        """A surrogate is no row of the grid. If it shares a row's model, it reads it as that row does."""
        rows = self.grid.rows[self.prepared.spec.name]
        alike = [each for each in rows if each.own_model and each.own_model == row.own_model]
        return row if any(each is row for each in rows) or not alike else alike[0]

    @cached_property
    def _finetune(self) -> Defense:
        return self.grid.plugin(DEFENSES, "finetune")

    def _train(self, row: Entrant, seed: int) -> Node:
        name, defense, settings = row.name.removesuffix(f" epoch={row.epoch}"), row.defense, row.training
        order = self._class_order(row) if settings.start_from else ()
        key = store.digest([identity(defense), dataclasses.asdict(settings), order, row.head, seed])
        if key in self._trained:
            return self._trained[key]
        extras, needs = self._edits_and_attacks(row)
        base: Any = self.finder.model(self.grid.model_of(row))
        if settings.start_from:
            base = extras["finetuned"] = self._own_victim(row, self._finetune, order)
        elif defense.starts_from_finetune:
            needs["finetuned"] = self._train(Entrant("finetune", self._finetune, settings), seed)
            extras["finetuned"] = VictimSpec(self.task, self._finetune)
        data = self.prepared.training_data(settings.rows)
        job = TrainJob(self.stock.precision, base, data, self.task, settings, seed, defense, **extras)
        rows = min(settings.rows or math.inf, len(self.prepared.data.train))
        passes = rows * PASSES_PER_TRAINING_ROW * defense.passes(settings.epochs)
        self._trained[key] = node = self._add(_with_seed(name, seed), job, passes, **needs)
        _, node.tokens = self.prepared.lengths(is_training=True)
        return node

    def _edits_and_attacks(self, row: Entrant) -> tuple[dict[str, Any], dict[str, Any]]:
        """What a training job needs for them, and by role the jobs that build it."""
        grid, needed = self.grid, []
        extras: dict[str, Any] = {}
        attacks = grid.augmenting_attack(row.defense), grid.choosing_attack(row.training)
        for role, attack in zip(("augmenting", "choosing"), attacks, strict=True):
            if attack:
                if attack.surrogate():
                    raise BenchError(f"{row.name}: an attack used in training cannot need a surrogate")
                extras[role] = Sparring(attack, rules := grid.rules(attack.threat))
                needed += [*attack.prepare()[0], *rules.needs]
        if threats := {name + OFFERED: grid.threat(name) for name in row.defense.training_threats()}:
            extras["offered"] = Rules(grid.protocol, threats)
            needed += extras["offered"].needs
        if not extras:
            return {}, {}
        supplies, builders = self.stock.for_attack(needed, self.prepared, grid.model_of(row))
        return extras | {"supplies": supplies}, builders


def _with_seed(name: str, seed: int) -> str:
    return name if seed == SURROGATE_SEED else f"{name} seed {seed}"
