"""Jobs that train a model."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from .. import store
from ..assets import Asset
from ..engine.shard import attack_examples
from ..engine.target import Arena
from ..engine.victim import Victim
from ..errors import BenchError
from ..example import Example, as_fields
from ..models.classifier import Classifier
from ..plugins.attack import Attack
from ..plugins.defense import Defense
from ..plugins.fingerprint import identity
from ..protocols import Protocol
from ..training import checkpoint
from ..training.language_model import build_language_model
from ..training.loop import Loop
from ..training.settings import TrainingSettings
from ..training.stages import Training
from .base import ATTACK_VERSION, TRAINING_VERSION, ModelJob, Upstream
from .hardware import Precision
from .victims import Task, VictimSpec
from .workspace import Workspace

LM_WEIGHTS = "model.safetensors"
RELOADED_TEXTS = 16
MAX_ERROR_SHARE = 0.05  # of the training texts that are attacked


@dataclass(frozen=True, eq=False)
class _Training(ModelJob):
    base: Asset
    data: Asset
    task: Task
    settings: TrainingSettings
    precision: Precision
    seed: int

    def identity(self, upstream: Upstream) -> Any:
        settings = dataclasses.asdict(self.settings) | {"rows": None}  # the data's digest covers the rows
        inputs = [
            self.base.digest,
            self.data.digest,
            self.task.max_length,
            self.precision.training,
            self.seed,
        ]
        return [self.kind, TRAINING_VERSION, settings, inputs]

    def splits(self, workspace: Workspace) -> tuple[list[Any], list[Any]]:
        content = json.loads(workspace.fetch(self.data).read_bytes())
        return content["train"], content["dev"]

    @contextmanager
    def producing(self, workspace: Workspace, path: Path) -> Iterator[tuple[Loop, dict[str, Any]]]:
        """Yields the loop and the result's content, and afterwards lists the files written in its folder."""
        workspace.make_room()
        folder = workspace.open_folder(path.parent)
        content: dict[str, Any] = {}

        def upload(file: Path) -> None:
            workspace.upload(file, path.parent)

        yield (
            Loop(self.settings, self.seed, self.precision.training, folder, workspace.on_progress, upload),
            content,
        )
        files = {}
        for file in store.files_in(folder):
            if not file.name.startswith(("resume-", ".", path.name)):
                upload(file)
                files[file.name] = {"digest": store.files_digest(file), "bytes": file.stat().st_size}
        workspace.close_folder(folder, path.parent, list(files))
        content.update(digest=store.digest(files), files=files)


@dataclass(frozen=True, eq=False)
class TrainJob(_Training):
    kind: ClassVar[str] = "train"

    defense: Defense
    finetuned: VictimSpec | None = None  # trained by the upstream job "finetuned"
    attack: Attack | None = None
    protocol: Protocol | None = None  # of that attack
    resources: dict[str, Asset] = field(default_factory=dict)

    def identity(self, upstream: Upstream) -> Any:
        attack = self.attack and [
            identity(self.attack),
            self.protocol and dataclasses.asdict(self.protocol),
            ATTACK_VERSION,
            self.precision.search,
            self.task.editable,
        ]
        sources: dict[str, Any] = {**upstream, **self.resources}
        inputs = {role: source.digest for role, source in sources.items()}
        return [super().identity(upstream), self.task.labels, identity(self.defense), attack, inputs]

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> dict[str, Any]:
        task, finetuned = self.task, self.finetuned
        train, dev = (
            [Example(id, tuple(fields), label) for id, fields, label in rows]
            for rows in self.splits(workspace)
        )
        with self.producing(workspace, path) as (loop, content):
            training = Training(
                self.defense,
                train,
                dev,
                loop,
                lambda: Classifier.from_base(
                    workspace.fetch(self.base), task.labels, task.max_length, workspace.device
                ),
                partial(finetuned.load_model, workspace, upstream["finetuned"]) if finetuned else None,
                partial(self._successes, workspace) if self.attack else None,
            )
            model = self.defense.train(training)
            if not isinstance(model, Classifier):
                raise BenchError(f"{self.defense.name}: train() must return the model")
            training.keep_epochs_of(model)
            checkpoint.save(model, loop.folder)
            texts = [example.fields for example in dev[:RELOADED_TEXTS]]
            checkpoint.require_reload(model, self.defense, loop.folder, texts)
            content.update(without_gradient=loop.without_gradient(), added_by_attack=training.added_by_attack)
        return content

    def _successes(
        self, workspace: Workspace, model: Classifier, examples: Sequence[Example]
    ) -> list[Example]:
        assert self.attack and self.protocol
        task = self.task
        victim = Victim.of_model(
            model.eval(), self.defense, [each.fields for each in examples], self.precision.search
        )
        resources = workspace.resources(self.resources, task.max_length, self.precision)
        arena = Arena(victim, self.protocol, resources, task.columns, task.editable, self.seed)
        records = attack_examples(
            arena, self.attack, examples, on_progress=lambda _: workspace.on_progress(0)
        )
        errors = [record["note"] for record in records if record["outcome"] == "error"]
        if len(errors) > max(1, MAX_ERROR_SHARE * len(records)):
            raise BenchError(f"{self.attack.name} failed on {len(errors):,} training texts: {errors[0]}")
        successes = [record for record in records if record["outcome"] == "success"]
        return [
            Example(each["example_id"], as_fields(each["adversarial"]), each["label"]) for each in successes
        ]


@dataclass(frozen=True, eq=False)
class LanguageModelJob(_Training):
    kind: ClassVar[str] = "language model"

    must_beat_bigram: bool = True

    def identity(self, upstream: Upstream) -> Any:
        return [super().identity(upstream), self.must_beat_bigram]

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> dict[str, Any]:
        train, held_out = ([tuple(text) for text in texts] for texts in self.splits(workspace))
        with self.producing(workspace, path) as (loop, content):
            base, length = workspace.fetch(self.base), self.task.max_length
            model, perplexity, bigram = build_language_model(
                base, train, held_out, loop, length, workspace.device
            )
            if self.must_beat_bigram and perplexity >= bigram:
                raise BenchError(
                    f"the language model does not beat a bigram model (perplexity {perplexity:.0f} against "
                    f"{bigram:.0f}): give more text with --lm-corpus, "
                    "raise resources.lm_epochs, or name a model with --lm"
                )
            model.hf.save_pretrained(loop.folder)
            model.tokenizer.save(loop.folder)
            content.update(perplexity=perplexity, bigram_perplexity=bigram)
        return content
