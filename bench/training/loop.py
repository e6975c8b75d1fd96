"""The one training loop."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import ref

import numpy as np
import torch

from .. import seeds
from ..errors import BenchError
from ..example import Example
from ..models.network import Network
from ..models.tokens import Batch
from .graphs import GraphedStep
from .settings import TrainingSettings
from .snapshot import Snapshot, copy_weights

MAIN_STAGE = "main"


def _ignore(*_: Any) -> None:
    pass


def _sums(model: Network) -> dict[str, float]:
    return {name: each.detach().sum().item() for name, each in model.named_parameters() if each.requires_grad}


def _fits[Model: Network](step: Callable[[Model, Batch], None], model: Model, batch: Batch) -> bool:
    """Takes the step. Out of memory, it has the model keep less from now on, if the model can."""
    try:
        step(model, batch)
    except torch.OutOfMemoryError:
        if not model.packed or model.packed.saves_memory:
            raise
        model.packed.saves_memory = True
        return False
    return True


@dataclass
class Loop:
    """AdamW with a linear rise and fall of the learning rate, resumable after any epoch."""

    settings: TrainingSettings
    seed: int
    precision: str
    folder: Path  # for snapshots
    on_progress: Callable[[float], None] = _ignore
    on_write: Callable[[Path], None] = _ignore
    stages: list[str] = field(default_factory=list)  # those begun; a copy with other settings shares the list
    # For each model, whether each parameter that was trainable in some stage ever got a gradient.
    reached: list[tuple[ref[Network], dict[str, bool]]] = field(default_factory=list)

    def run[Model: Network](
        self,
        model: Model,
        step: Callable[[Model, Batch], None],
        examples: Sequence[Example],
        stage: str,
        rate_epoch: Callable[[int], float] | None = None,
        is_replayable: bool = False,
    ) -> Model:
        """Trains in place. If `rate_epoch` is given, the weights that it rated highest are kept."""
        if not examples:
            raise BenchError("there are no examples to train on")
        epochs = self.settings.epochs
        optimizer = self._optimizer(model.to(model.device).check())
        if is_graphed := is_replayable and model.device.type == "cuda":
            step = GraphedStep(step, self.settings.batch_size)
        self.stages.append(stage)
        before = _sums(model)
        # By its place in the order, since stages may share a name.
        snapshot = Snapshot(self.folder / f"resume-{len(self.stages)}.safetensors", self.on_write)
        snapshot.restore(model, optimizer)
        for epoch in range(snapshot.epochs_done, epochs):
            seeds.seed_globals(self.seed, stage, epoch)
            model.train().precision = self.precision
            for batch, following in self._batches(model, examples, epoch):
                rate = self._schedule((float(batch.progress) + following) / 2)
                for group in optimizer.param_groups:
                    group["lr"] = group["peak_lr"] * rate
                if not _fits(step, model, batch):
                    optimizer.zero_grad(not is_graphed)
                    step(model, batch)
                optimizer.step()
                optimizer.zero_grad(not is_graphed)
                self.on_progress(following)
            model.eval().precision = "float32"
            if not all(parameter.isfinite().all() for parameter in model.parameters()):
                raise BenchError(f"training diverged in epoch {epoch + 1}: some weights are not finite")
            if rate_epoch and (rating := rate_epoch(epoch + 1)) >= snapshot.best_accuracy:
                snapshot.best_accuracy, snapshot.best_weights = rating, copy_weights(model)
            snapshot.epochs_done = epoch + 1
            if epoch + 1 < epochs or stage != MAIN_STAGE:
                snapshot.write(model, optimizer)
        optimizer.zero_grad()
        self._note_gradients(model, optimizer, before)
        if snapshot.best_weights:
            model.load_state_dict(snapshot.best_weights)
        seeds.seed_globals(self.seed, stage, "done")
        return model.eval()

    def without_gradient(self) -> list[str]:
        """The trainable parameters that no stage gave a gradient."""
        return [name for _, reached in self.reached for name, has_one in reached.items() if not has_one]

    def _note_gradients(
        self, model: Network, optimizer: torch.optim.Optimizer, before: dict[str, float]
    ) -> None:
        reached = next((known for owner, known in self.reached if owner() is model), None)
        if reached is None:
            self.reached.append((ref(model), reached := {}))
        for name, total in _sums(model).items():
            # The optimizer keeps a state for what it has updated, and a defense may update some by itself.
            is_trained = bool(optimizer.state.get(model.get_parameter(name))) or total != before.get(name)
            reached[name] = reached.get(name, False) or is_trained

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
            batch = model.encode([each.fields for each in chosen], [each.label for each in chosen])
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
        if not groups:
            raise BenchError("the model has no trainable parameter")
        listed = [
            {"params": p, "peak_lr": rate, "weight_decay": decay} for (rate, decay), p in groups.items()
        ]
        return torch.optim.AdamW(listed, fused=True)
