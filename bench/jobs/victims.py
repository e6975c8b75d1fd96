"""How a job comes by its victim."""

import uuid
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .. import store
from ..assets import Asset
from ..errors import BenchError
from ..example import Example
from ..models.classifier import Classifier
from ..plugins.defense import Defense
from ..registry.fingerprint import identity
from ..training import checkpoint
from ..victims.victim import Victim
from .base import Result
from .workspace import Workspace


@dataclass(frozen=True, eq=False)
class Task:
    """The facts of a dataset that jobs need beside their own examples."""

    columns: tuple[str, ...]
    editable: int
    labels: tuple[str, ...]
    max_length: int
    reference: tuple[Example, ...]

    @cached_property
    def digest(self) -> str:
        return store.digest([self.columns, self.editable, self.max_length, self.reference])

    def sample_digest(self, sample: list[Example]) -> str:
        return store.digest([sample, self.editable, self.max_length])


@dataclass(frozen=True, eq=False)
class VictimSpec:
    """A model that a training job gives, unless there is a `checkpoint` or a `function`."""

    task: Task
    defense: Defense
    epoch: int | None = None
    checkpoint: Asset | None = None
    function: Any = None
    class_order: tuple[int, ...] = ()  # the model's output for each of the data's classes
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # a function cannot be hashed

    def weights(self, trained: Result | None) -> str:
        if trained:
            file = trained.stored.files.get(checkpoint.weights_file(self.epoch))
            return file["digest"] if file else ""
        return self.checkpoint.digest if self.checkpoint else self.token

    def identity(self, trained: Result | None) -> str:
        files = trained.folder(checkpoint.weights_file(self.epoch)).digest if trained else self.weights(None)
        return store.digest([files, identity(self.defense), self.class_order, self.task.digest])

    def load(self, workspace: Workspace, trained: Result | None, search_precision: str = "float32") -> Victim:
        def make() -> Victim:
            texts = [example.fields for example in self.task.reference]
            if self.function:
                return Victim.of_function(self.function, texts, self.class_order)
            return Victim.of_model(
                self.load_model(workspace, trained).freeze(), self.defense, texts, search_precision
            )

        return workspace.keep(("victim", self.identity(trained), search_precision), make)

    def load_model(self, workspace: Workspace, trained: Result | None) -> Classifier:
        length, device = self.task.max_length, workspace.device
        if self.checkpoint:
            model = Classifier.from_checkpoint(workspace.fetch(self.checkpoint), length, device)
            for parameter in model.head.parameters():
                parameter.data = parameter.data[list(self.class_order)]
            config = model.hf.config
            config.id2label = {index: config.id2label[old] for index, old in enumerate(self.class_order)}
            config.label2id = {label: index for index, label in config.id2label.items()}
            return model
        assert trained is not None
        name = checkpoint.weights_file(self.epoch)
        if not self.weights(trained):
            raise BenchError(
                f"{self.defense.name} has no checkpoint for epoch {self.epoch}: no stage of it is so long"
            )
        folder = workspace.fetch(trained.folder(name))
        if store.files_digest(folder / name) != self.weights(trained):
            raise BenchError(
                f"the checkpoint in {trained.path.parent} is not the one that was trained: delete that folder"
            )
        return checkpoint.load(folder, self.defense, length, device, self.epoch)
