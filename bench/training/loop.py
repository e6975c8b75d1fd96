"""The one training loop."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from .. import seeds
from ..errors import BenchError
from ..example import Example
from ..models.classifier import Classifier
from ..models.network import Network
from ..models.tokens import Batch
from ..plugins.defense import Defense
from .checkpoint import save_weights
from .settings import TrainingSettings
from .snapshot import Snapshot, copy_weights

Model = TypeVar("Model", bound=Network)
MAIN_STAGE = "main"


def _ignore(*_: Any) -> None:
    pass


@dataclass
class Loop:
    """AdamW with a linear rise and fall of the learning rate, resumable after any epoch."""

    settings: TrainingSettings
    seed: int
    precision: str
    folder: Path  # for snapshots
    on_progress: Callable[[float], None] = _ignore
    on_write: Callable[[Path], None] = _ignore

    def run(
        self,
        model: Model,
        step: Callable[[Model, Batch], None],
        examples: Sequence[Example],
        stage: str,
        rate_epoch: Callable[[int], float] | None = None,
    ) -> Model:
        """Trains in place. If `rate_epoch` is given, the weights that it rated highest are kept."""
        epochs = self.settings.epochs
        optimizer = self._optimizer(model.to(model.device))
        snapshot = Snapshot(self.folder / f"resume-{stage}.safetensors", self.on_write)
        snapshot.restore(model, optimizer)
        for epoch in range(snapshot.epochs_done, epochs):
            seeds.seed_globals(self.seed, stage, epoch)
            model.train().precision = self.precision
            for batch, following in self._batches(model, examples, epoch):
                for group in optimizer.param_groups:
                    group["lr"] = group["peak_lr"] * self._schedule((batch.progress + following) / 2)
                step(model, batch)
                optimizer.step()
                optimizer.zero_grad()
                self.on_progress(following)
            model.eval().precision = "float32"
            if not all(parameter.isfinite().all() for parameter in model.parameters()):
                raise BenchError(f"training diverged in epoch {epoch + 1}: some weights are not finite")
            if rate_epoch and (rating := rate_epoch(epoch + 1)) >= snapshot.best_accuracy:
                snapshot.best_accuracy, snapshot.best_weights = rating, copy_weights(model)
            snapshot.epochs_done = epoch + 1
            if epoch + 1 < epochs or stage != MAIN_STAGE:
                snapshot.write(model, optimizer)
        if snapshot.best_weights:
            model.load_state_dict(snapshot.best_weights)
        seeds.seed_globals(self.seed, stage, "done")
        return model.eval()

    def _batches(
        self, model: Network, examples: Sequence[Example], epoch: int
    ) -> Iterator[tuple[Batch, float]]:
        """Each batch, with the share of the stage that is done after it."""
        size = self.settings.batch_size
        per_epoch = math.ceil(len(examples) / size)
        total = per_epoch * self.settings.epochs
        order = np.random.permutation(len(examples))
        for index in range(per_epoch):
            chosen = [examples[row] for row in order[index * size : (index + 1) * size]]
            batch = model.encode(
                [example.fields for example in chosen], [example.label for example in chosen]
            )
            batch.progress = (epoch * per_epoch + index) / total
            yield batch, (epoch * per_epoch + index + 1) / total

    def _schedule(self, progress: float) -> float:
        warmup = self.settings.warmup
        return progress / warmup if progress < warmup else (1 - progress) / (1 - warmup)

    def _optimizer(self, model: Network) -> torch.optim.Optimizer:
        settings = self.settings
        groups: dict[tuple[float, float], list[torch.Tensor]] = {}
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                rate = None if name.startswith("hf.") else settings.head_learning_rate
                decay = settings.weight_decay if parameter.dim() > 1 else 0.0
                groups.setdefault((rate or settings.learning_rate, decay), []).append(parameter)
        return torch.optim.AdamW(
            [
                {"params": members, "peak_lr": rate, "weight_decay": decay}
                for (rate, decay), members in groups.items()
            ],
            fused=True,
        )


@dataclass
class Training:
    """What `Defense.train` works with."""

    defense: Defense
    examples: list[Example]
    dev: list[Example]
    loop: Loop
    load_base: Callable[[], Classifier]
    load_finetuned: Callable[[], Classifier] | None = None
    run_attack: Callable[[Classifier, Sequence[Example]], list[Example]] | None = None

    def new_model(self) -> Classifier:
        """The pretrained weights, a new head, and what `build` adds."""
        seeds.seed_globals(self.loop.seed, "initialise")
        model = self.load_base()
        self.defense.build(model)
        return model.to(model.device).eval()

    def finetuned(self) -> Classifier:
        """A copy of this dataset's and seed's `finetune` model. `build` has not been called on it."""
        if self.load_finetuned is None:
            raise BenchError(
                f"{self.defense.name} calls finetuned(), so it must set starts_from_finetune = True"
            )
        model = self.load_finetuned()
        seeds.seed_globals(self.loop.seed, "initialise")
        return model.to(model.device).eval()

    def attack(self, model: Classifier, examples: Sequence[Example]) -> list[Example]:
        """The texts with which `training_attack` fools `model` under `standard`, with their true labels."""
        if self.run_attack is None:
            raise BenchError(f"{self.defense.name} calls attack(), so training_attack() must name one")
        return self.run_attack(model, examples)

    def fit(self, model: Classifier, examples: Sequence[Example] | None = None) -> Classifier:
        """The main stage: trains with the defense's `step` and keeps the epoch that is best on dev."""

        def rate_epoch(epoch: int) -> float:
            if self.loop.settings.score_epochs:
                self.loop.on_write(save_weights(model, self.loop.folder, epoch))
            rng = seeds.generator(self.loop.seed, "dev")
            with torch.no_grad():
                scores = self.defense.predict(model, [example.fields for example in self.dev], rng)
            logits = torch.as_tensor(scores).cpu().numpy()
            return float(np.mean(logits.argmax(1) == [example.label for example in self.dev]))

        return self.loop.run(model, self.defense.step, examples or self.examples, MAIN_STAGE, rate_epoch)

    def fit_stage(
        self, name: str, model: Classifier, step: Callable[[Classifier, Batch], None], **settings: Any
    ) -> Classifier:
        """Another stage, with its own step and any training settings changed. It keeps its last epoch."""
        loop = replace(self.loop, settings=replace(self.loop.settings, **settings))
        return loop.run(model, step, self.examples, name)
