"""The models of one dataset, given or trained, and the jobs that train them."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .. import store
from ..assets import Asset
from ..data.catalog import DatasetSpec
from ..errors import BenchError
from ..jobs.base import Node
from ..jobs.hardware import Precision
from ..jobs.training import LanguageModelJob, TrainJob
from ..jobs.victims import VictimSpec
from ..plugins.attack import Attack
from ..plugins.defense import Defense
from ..plugins.fingerprint import identity
from ..plugins.registry import ATTACKS, DEFENSES
from ..training.settings import TrainingSettings
from .grid import Row
from .inputs import Inputs, Prepared

SURROGATE_SEED = 1_000_003
PASSES_PER_TRAINING_ROW = 4  # for costs only; measured against the attacks on a CPU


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

    @property
    def name(self) -> str:
        return _with_seed(self.row.name, self.seed)


class Models:
    """Each model is trained once, however many rows and attacks ask for it. `add` puts a job in the plan."""

    def __init__(
        self,
        inputs: Inputs,
        spec: DatasetSpec,
        prepared: Prepared,
        precision: Precision,
        add: Callable[..., Node],
    ) -> None:
        self.inputs, self.grid, self.spec = inputs, inputs.grid, spec
        self.prepared, self.task, self.precision, self._add = prepared, prepared.task, precision, add
        self.language_models: dict[str, tuple[dict[str, Asset], Node | None]] = {}
        self._trained: dict[str, Node] = {}

    def contestant(self, row: Row, seed: int) -> Contestant:
        if row.is_trained:
            model = self._train(row.name.removesuffix(f" epoch={row.epoch}"), row.defense, row.training, seed)
            return Contestant(row, seed, VictimSpec(self.task, row.defense, row.epoch), model)
        return self._given(row, seed, self.prepared.class_orders[row.name])

    def _given(self, row: Row, seed: int, order: tuple[int, ...]) -> Contestant:
        checkpoint = self.inputs.model(row.checkpoint) if row.checkpoint else None
        victim = VictimSpec(self.task, row.defense, None, checkpoint, row.function, order)
        return Contestant(row, seed, victim, None)

    @cached_property
    def surrogate(self) -> Contestant:
        settings = dataclasses.replace(self.grid.training, score_epochs=False)
        return self.contestant(Row("surrogate", self._finetune, settings), SURROGATE_SEED)

    def gradient_source(self, attack: Attack) -> Contestant | None:
        """The model that an attack optimises on, if that is not its victim."""
        if (name := attack.surrogate()) in (None, "finetune"):
            return self.surrogate if name else None
        row = Row("surrogate", self._finetune, self.grid.training, checkpoint=name)
        _, orders = self.inputs.matched(self.prepared.data, [row])
        return self._given(row, SURROGATE_SEED, orders[row.name])

    def language_model(self, victim: str) -> tuple[dict[str, Asset], Node | None]:
        """Its resources, and the job that builds it if no pretrained one fits."""
        if victim not in self.language_models:
            self.inputs.require_offsets(victim, "GBDA, or any attack that needs `lm`,")
            base, corpus = self.inputs.model(victim), self.inputs.corpus(self.spec, self.prepared)
            resources, node = {"base_model": base, "corpus": corpus}, None
            if pretrained := self.inputs.pretrained_lm(victim):
                resources["lm"] = pretrained
            else:
                node = self._train_language_model(base, corpus)
            self.language_models[victim] = resources, node
        return self.language_models[victim]

    @cached_property
    def _finetune(self) -> Defense:
        return self.grid.plugin(DEFENSES, "finetune")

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
            extras |= {
                "attack": attack,
                "protocol": self.grid.protocol,
                "resources": self.inputs.resources(needs),
            }
        base = self.inputs.model(self.grid.file.model)
        data = self.inputs.training_data(self.prepared, settings.rows)
        job = TrainJob(base, data, self.task, settings, self.precision, seed, defense, **extras)
        rows = min(settings.rows or math.inf, len(self.prepared.data.train))
        cost = rows * settings.epochs * PASSES_PER_TRAINING_ROW * defense.cost
        self._trained[key] = self._add(_with_seed(name, seed), job, cost, finetuned=finetuned)
        return self._trained[key]

    def _train_language_model(self, base: Asset, corpus: Asset) -> Node:
        names = self.grid.resources
        settings = TrainingSettings(epochs=names.lm_epochs, learning_rate=2e-3, weight_decay=0.1)
        job = LanguageModelJob(
            base, corpus, self.task, settings, self.precision, 0, names.lm_must_beat_bigram
        )
        rows = min(names.lm_rows, len(self.prepared.data.train) or names.lm_rows)
        return self._add(f"for {base.name}", job, rows * names.lm_epochs * PASSES_PER_TRAINING_ROW)


def _with_seed(name: str, seed: int) -> str:
    return name if seed == SURROGATE_SEED else f"{name} seed {seed}"
