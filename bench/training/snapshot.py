"""The state of a training stage between two epochs, so that an interrupted job can go on."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from .. import store
from ..errors import BenchError
from ..records.shards import Stage

# Snapshots are spaced so that writing them takes at most a tenth of the time.
WORK_PER_WRITE = 10


def copy_weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: each.to("cpu", copy=True).contiguous() for name, each in model.state_dict().items()}


def write_tensors(path: Path, tensors: dict[str, Tensor], **notes: object) -> None:
    with store.atomic(path) as scratch:
        try:
            save_file(tensors, scratch, {"notes": json.dumps(notes)})
        except SafetensorError as error:
            raise BenchError(f"cannot write {path}: {error}") from error


@dataclass
class Snapshot:
    path: Path
    on_write: Callable[[Path], None]
    stage: Stage
    best_accuracy: float = -1.0
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    _due: float = 0.0

    def write(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        if (start := time.monotonic()) < self._due:
            return
        groups = {"model": copy_weights(model), "best": self.best_weights}
        groups |= {str(index): state for index, state in optimizer.state_dict()["state"].items()}
        tensors = {f"{group}/{name}": each for group, own in groups.items() for name, each in own.items()}
        write_tensors(self.path, tensors, stage=vars(self.stage), best_accuracy=self.best_accuracy)
        self.on_write(self.path)
        self._due = time.monotonic() + WORK_PER_WRITE * (time.monotonic() - start)

    def restore(self, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """Does nothing without a readable snapshot, since training from the start gives the same model."""
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(self.path, "pt") as file:
                notes = json.loads(file.metadata()["notes"])
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    group, name = key.split("/", 1)
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except FileNotFoundError, SafetensorError:
            return
        vars(self.stage).update(notes["stage"])
        self.best_accuracy = notes["best_accuracy"]
        self.best_weights = groups.pop("best", {})
        model.load_state_dict(groups.pop("model"))
        state = {int(index): tensors for index, tensors in groups.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
