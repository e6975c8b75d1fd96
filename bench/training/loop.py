"""The one training loop."""

import math
from collections.abc import Callable, Sequence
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
from ..records.shards import Stage
from .graphs import GraphedStep
from .losses import MeteredStep
from .settings import TrainingSettings
from .snapshot import Snapshot, copy_weights

MAIN_STAGE = "main"
LOSSES_PER_EPOCH = 10


def _ignore(*_: Any) -> None:
    pass


def _sums(model: Network) -> dict[str, float]:
    return {name: each.detach().sum().item() for name, each in model.named_parameters() if each.requires_grad}


def _news(stage: Stage) -> str:
    parts = [f"{stage.name} stage, epoch {len(stage.losses)} of {stage.settings['epochs']}"]
    parts += [f"loss {stage.last_loss:.3g}"] if stage.last_loss else []
    parts += [f"dev accuracy {each:.1f}" for each in stage.dev_accuracy[-1:]]
    parts += [f"{each:.1f} under attack" for each in stage.attacked_dev_accuracy[-1:]]
    return ", ".join(parts)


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
    on_news: Callable[[str, bool], None] = _ignore  # how the stage is doing, and whether an epoch has ended
    stages: list[Stage] = field(default_factory=list)  # those begun; a copy with other settings shares them
    # For each model, whether each parameter that was trainable in some stage ever got a gradient.
    reached: list[tuple[ref[Network], dict[str, bool]]] = field(default_factory=list)

    def run[Model: Network](
        self,
        model: Model,
        step: Callable[[Model, Batch], None],
        examples: Sequence[Example],
        name: str,
        rate_epoch: Callable[[int], float | None] | None = None,
        is_replayable: bool = False,
    ) -> Model:
        """Trains in place. If `rate_epoch` is given, the weights that it rated highest are kept."""
        if not examples:
            raise BenchError("there are no examples to train on")
        epochs = self.settings.epochs
        optimizer = self._optimizer(model.to(model.device).check())
        step = meter = MeteredStep(step, model.device)
        if is_graphed := is_replayable and model.device.type == "cuda":
            step = GraphedStep(step, self.settings.batch_size)
        weights = sum(each.numel() for each in model.parameters() if each.requires_grad)
        self.stages.append(stage := Stage(name, self.settings.stated(), len(examples), weights))
        before = _sums(model)
        # By its place in the order, since stages may share a name.
        snapshot = Snapshot(self.folder / f"resume-{len(self.stages)}.safetensors", self.on_write, stage)
        snapshot.restore(model, optimizer)
        for epoch in range(len(stage.losses), epochs):
            seeds.seed_globals(self.seed, name, epoch)
            model.train().precision = self.precision
            stage.losses.append([])
            for part in self._parts(len(examples)):
                for index, rows in part:
                    chosen = [examples[row] for row in rows]
                    batch = model.encode([each.fields for each in chosen], [each.label for each in chosen])
                    following = self._advance(optimizer, batch, len(examples), epoch, index)
                    if not _fits(step, model, batch):
                        optimizer.zero_grad(not is_graphed)
                        step(model, batch)
                    optimizer.step()
                    optimizer.zero_grad(not is_graphed)
                    self.on_progress(following)
                stage.losses[-1].append(meter.take_mean(len(part)))
                self.on_news(_news(stage), False)
            model.eval().precision = "float32"
            if not all(parameter.isfinite().all() for parameter in model.parameters()):
                raise BenchError(f"training diverged in epoch {epoch + 1}: some weights are not finite")
            if (rating := rate_epoch(epoch + 1) if rate_epoch else None) is None:
                stage.kept_epoch = epoch + 1
            elif rating >= snapshot.best_accuracy:
                snapshot.best_accuracy, snapshot.best_weights = rating, copy_weights(model)
                stage.kept_epoch = epoch + 1
            self.on_news(_news(stage), True)
            if epoch + 1 < epochs or name != MAIN_STAGE:
                snapshot.write(model, optimizer)
        optimizer.zero_grad()
        self._note_gradients(model, optimizer, before)
        if snapshot.best_weights:
            model.load_state_dict(snapshot.best_weights)
        seeds.seed_globals(self.seed, name, "done")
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

    def _parts(self, count: int) -> list[list[tuple[int, np.ndarray]]]:
        """An epoch's numbered batches of rows, in the parts that each get a mean loss."""
        size, order = self.settings.batch_size, np.random.permutation(count)
        batches = list(enumerate(np.split(order, range(size, count, size))))
        parts = np.array_split(range(len(batches)), min(LOSSES_PER_EPOCH, len(batches)))
        return [batches[part[0] : part[-1] + 1] for part in parts]

    def _advance(
        self, optimizer: torch.optim.Optimizer, batch: Batch, count: int, epoch: int, index: int
    ) -> float:
        """Sets the batch's progress and learning rates, and gives the share of the stage done after it."""
        per_epoch = math.ceil(count / self.settings.batch_size)
        done, total = epoch * per_epoch + index, per_epoch * self.settings.epochs
        batch.progress, following = done / total, (done + 1) / total
        for group in optimizer.param_groups:
            group["lr"] = group["peak_lr"] * self._schedule((done / total + following) / 2)
        return following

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
