"""How a job comes by its victim."""

from dataclasses import dataclass
from functools import cached_property

import torch

from .. import store
from ..assets import Asset
from ..errors import BenchError
from ..example import Example
from ..models.classifier import Classifier
from ..plugins.defense import Defense
from ..registry.fingerprint import identity
from ..training import checkpoint
from ..victims.reading import Reading, head_classes
from ..victims.source import BlackBox
from ..victims.threshold import Threshold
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
    evade: int | None = None  # the class of every attacked example
    target: int | None = None

    @cached_property
    def digest(self) -> str:
        return store.digest(
            [self.columns, self.editable, self.max_length, self.reference, self.evade, self.target]
        )

    @property
    def goal_label(self) -> int | None:
        return self.target if self.evade is None else self.evade

    def threshold(self, cut: float | None) -> Threshold | None:
        return None if cut is None or self.goal_label is None else Threshold(self.goal_label, cut)

    def sample_digest(self, sample: list[Example]) -> str:
        return store.digest([sample, self.editable, self.max_length])


@dataclass(frozen=True, eq=False)
class VictimSpec:
    """A model that a training job gives, unless there is a `checkpoint` or a `source`."""

    task: Task
    defense: Defense
    epoch: int | None = None
    checkpoint: Asset | None = None
    source: BlackBox | None = None
    class_order: tuple[int, ...] = ()  # the model's output for each of the data's classes
    reading: Reading | None = None  # of a source's answers
    token: str = ""  # stands for a source's weights
    head: int | None = None  # of a checkpoint, the one output that is its score

    def weights(self, trained: Result | None) -> str:
        if trained:
            file = trained.stored.files.get(checkpoint.weights_file(self.epoch))
            return file["digest"] if file else ""
        return self.checkpoint.digest if self.checkpoint else self.token

    def identity(self, trained: Result | None) -> str:
        files = trained.folder(checkpoint.weights_file(self.epoch)).digest if trained else self.weights(None)
        return store.digest([files, identity(self.defense), self.class_order, self.head, self.task.digest])

    def load(
        self,
        workspace: Workspace,
        trained: Result | None,
        search_precision: str = "float32",
        cut: float | None = None,
    ) -> Victim:
        def make() -> Victim:
            texts = [example.fields for example in self.task.reference]
            if self.source:
                function = self.source.open(workspace.fetch, workspace.device, self.task.max_length)
                victim = Victim.of_function(
                    function, texts, self.class_order, self.reading, self.defense.rewrite
                )
                victim.jitter = self.source.jitter
            else:
                model = self.load_model(workspace, trained).freeze()
                victim = Victim.of_model(model, self.defense, texts, search_precision)
            victim.threshold = self.task.threshold(cut)
            return victim

        return workspace.keep(("victim", self.identity(trained), search_precision, cut), make)

    def load_model(self, workspace: Workspace, trained: Result | None) -> Classifier:
        length, device = self.task.max_length, workspace.device
        if self.checkpoint:
            model = Classifier.from_checkpoint(workspace.fetch(self.checkpoint), length, device)
            if self.head is not None:
                _keep_one_output(model, self.head)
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


def _keep_one_output(model: Classifier, output: int) -> None:
    """A sigmoid is the softmax of its logit and 0, so the model becomes an ordinary one with two classes."""
    for parameter in model.head.parameters():
        parameter.data = torch.stack([torch.zeros_like(parameter[output]), parameter.data[output]])
    config = model.hf.config
    config.id2label = dict(enumerate(head_classes(config.id2label[output])))
    config.problem_type, model.hf.num_labels = "single_label_classification", 2
