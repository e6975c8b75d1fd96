"""Putting the models of a finished run back together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..assets import Asset
from ..engine.arena import Arena
from ..errors import BenchError, unknown_name
from ..example import Fields, as_fields
from ..jobs.base import Result, model_result_path
from ..jobs.rules import Rules
from ..jobs.victims import Task, VictimSpec
from ..jobs.workspace import Workspace
from ..models.classifier import Classifier
from ..plugins.defense import DEFENSES, Defense
from ..records.manifest import Manifest, StoredRow
from ..records.shards import JobResult, Precision, Record, read_records, result_path
from ..registry.fingerprint import has_code
from ..registry.registry import load_file
from ..registry.validation import validated
from ..resources.bundle import Supply
from ..resources.resource import RESOURCES, Found
from ..threat.model import THREATS
from ..threat.protocol import Protocol
from ..threat.withheld import whole
from ..training.export import export
from ..victims.victim import Victim


@dataclass
class TrainedDefense:
    model: Classifier
    defense: Defense
    labels: tuple[str, ...]
    victim: Victim
    seed: int

    def logits(self, texts: Sequence[str | Fields]) -> np.ndarray:
        """Through the whole defense, as [texts, classes]. A pair is a tuple of two strings."""
        return self.victim.logits([as_fields(text) for text in texts])

    def save_pretrained(self, folder: str | Path) -> None:
        """Writes an ordinary Hugging Face checkpoint that gives the same logits."""
        folder = Path(folder)
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise BenchError(f"{folder} exists and is not an empty folder")
        export(self.model, self.defense, folder.resolve(), self.victim.reference)


class StoredRun:
    def __init__(self, folder: Path, plugins: Sequence[str | Path] = ()) -> None:
        """Plugin files must be named again: a run folder from someone else must not make us run code."""
        self.folder, self.manifest = folder, Manifest.read(folder)
        for path in plugins:
            load_file(Path(path))
        self.workspace = Workspace()

    def find(self, defense: str, dataset: str | None, seed: int | None) -> StoredRow:
        rows = self.manifest.rows
        if dataset is None and len(self.manifest.datasets) > 1:
            raise BenchError(f"the run has several datasets; name one of {', '.join(self.manifest.datasets)}")
        for kind, wanted in (("dataset", dataset), ("defense", defense), ("seed", seed)):
            if wanted is not None:
                if not (matching := [row for row in rows if getattr(row, kind) == wanted]):
                    raise unknown_name(kind, str(wanted), {str(getattr(row, kind)) for row in rows})
                rows = matching
        return rows[0]

    def task(self, dataset: str) -> Task:
        facts, local = self.manifest.datasets[dataset], self.manifest.local.tasks[dataset]
        task = Task(local.columns, local.editable, tuple(facts.labels), facts.max_length, local.reference)
        if goal := facts.goal:
            return replace(task, evade=goal.label) if goal.is_evasion else replace(task, target=goal.label)
        return task

    def load(self, row: StoredRow) -> TrainedDefense:
        about, task, trained = row.victim, self.task(row.dataset), None
        if not (about.key or about.checkpoint):
            raise BenchError(
                f"{row.defense} has no stored model: it is no checkpoint, or its training did not finish"
            )
        defense = validated(DEFENSES.get(row.plugin), row.settings, row.plugin)
        if defense.acts_at_inference() and not has_code(type(defense), str(row.code)):
            raise BenchError(f"the code of {row.plugin} has changed since the run")
        if about.key:
            trained = Result(about.key, path := model_result_path(about.key), JobResult.read(path))
        checkpoint = about.checkpoint and _unchanged(about.checkpoint)
        spec = VictimSpec(
            task, defense, about.epoch, checkpoint, class_order=about.class_order, head=about.head
        )
        if spec.weights(trained) != row.weights:
            raise BenchError(f"the stored checkpoint of {row.defense} is not the one that was attacked")
        model = spec.load_model(self.workspace, trained).to(self.workspace.device).eval()
        victim = Victim.of_model(model, defense, [example.fields for example in task.reference])
        return TrainedDefense(model, defense, task.labels, victim, row.seed)

    def arena(
        self, row: StoredRow, victim: Victim, threats: Collection[str], needs: Collection[str] = ()
    ) -> Arena:
        task, located = self.task(row.dataset), self.manifest.local.resources
        victim.threshold = task.threshold(row.audit.cut if row.audit else None)
        protocol, stored = Protocol(**dict(self.manifest.protocol)), self.manifest.threats
        models = {
            name: validated(THREATS.get(whole(name)), stored[name].settings, name)
            for name in stored.keys() & threats
        }
        needs = [*needs, *Rules(protocol, models).needs]
        if missing := [name for name in needs if name not in located]:
            raise BenchError(
                f"the resource {missing[0]} belongs to one dataset or model, and cannot be loaded here"
            )
        parts = located.keys() - self.manifest.resources.keys()
        extras = {name: _unchanged(located[name]) for name in parts if needs}
        supplies = {
            name: Supply(RESOURCES.get(name)(), Found(_unchanged(located[name]), extras))
            for name in ("encoder", *needs)
        }
        resources = self.workspace.resources(supplies, task.max_length, Precision())
        return Arena(victim, protocol, resources, task.columns, task.editable, row.seed, models, task.target)

    def records(self, row: StoredRow, attack: str) -> list[Record]:
        if attack not in row.cells:
            raise unknown_name("attack", attack, row.cells)
        paths = [result_path(self.folder, key) for key in row.cells[attack].shards]
        return [record for path in paths for record in read_records(path)]


def _unchanged(used: Asset) -> Asset:
    files = [used.path / member for member in used.members]
    if not all(file.is_file() for file in files or [used.path]):
        raise BenchError(f"{used.name} is no longer at {used.path}")
    found = Asset.of_folder(used.name, used.path, files) if files else Asset.of_file(used.name, used.path)
    if found.digest != used.digest:
        raise BenchError(f"{used.name} at {used.path} is not the one that the run used")
    return found
