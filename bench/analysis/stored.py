"""Putting the models of a finished run back together."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import store
from ..assets import Asset
from ..engine.target import Arena
from ..engine.victim import Victim
from ..errors import BenchError, unknown_name
from ..example import Example, Fields, as_fields
from ..grid.validation import validated
from ..jobs.base import load_result, model_result_path
from ..jobs.hardware import Precision
from ..jobs.victims import Task, VictimSpec
from ..jobs.workspace import Workspace
from ..models.classifier import Classifier
from ..plugins.defense import Defense
from ..plugins.fingerprint import has_code
from ..plugins.registry import DEFENSES, load_file
from ..protocols import Protocol
from ..training.export import export

RowFacts = dict[str, Any]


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
        self.folder, self.manifest = folder, store.read_manifest(folder)
        for path in plugins:
            load_file(Path(path))
        self.workspace = Workspace()

    def find(self, defense: str, dataset: str | None, seed: int | None) -> RowFacts:
        rows = self.manifest["rows"]
        if dataset is None and len(self.manifest["datasets"]) > 1:
            raise BenchError(
                f"the run has several datasets; name one of {', '.join(self.manifest['datasets'])}"
            )
        for kind, wanted in (("dataset", dataset), ("defense", defense), ("seed", seed)):
            if wanted is not None:
                if not (matching := [row for row in rows if row[kind] == wanted]):
                    raise unknown_name(kind, str(wanted), {str(row[kind]) for row in rows})
                rows = matching
        return rows[0]

    def task(self, dataset: str) -> Task:
        facts, local = self.manifest["datasets"][dataset], self.manifest["local"]["tasks"][dataset]
        reference = tuple(Example(id, tuple(fields), label) for id, fields, label in local["reference"])
        return Task(
            tuple(local["columns"]), local["editable"], tuple(facts["labels"]), facts["max_length"], reference
        )

    def load(self, row: RowFacts) -> TrainedDefense:
        about, task = row["victim"], self.task(row["dataset"])
        if not (about["key"] or about["checkpoint"]):
            raise BenchError(
                f"{row['defense']} has no stored model: it is a function, or its training did not finish"
            )
        defense = validated(DEFENSES.get(row["plugin"]), row["settings"], row["plugin"])
        if defense.acts_at_inference() and not has_code(type(defense), about["code"]):
            raise BenchError(f"the code of {row['plugin']} has changed since the run")
        trained = load_result(model_result_path(about["key"]), about["key"]) if about["key"] else None
        given = _unchanged(about["checkpoint"]) if about["checkpoint"] else None
        spec = VictimSpec(task, defense, about["epoch"], given, None, tuple(about["class_order"]))
        if spec.weights(trained) != row["weights"]:
            raise BenchError(f"the stored checkpoint of {row['defense']} is not the one that was attacked")
        model = spec.load_model(self.workspace, trained).to(self.workspace.device).eval()
        victim = Victim.of_model(model, defense, [example.fields for example in task.reference])
        return TrainedDefense(model, defense, task.labels, victim, row["seed"])

    def arena(self, row: RowFacts, victim: Victim, needs: Sequence[str] = ()) -> Arena:
        task, located = self.task(row["dataset"]), self.manifest["local"]["resources"]
        assets = {kind: _unchanged(located[kind]) for kind in ("encoder", *needs) if kind in located}
        resources = self.workspace.resources(assets, task.max_length, Precision())
        return Arena(
            victim, Protocol(**self.manifest["protocol"]), resources, task.columns, task.editable, row["seed"]
        )

    def shards(self, row: RowFacts, attack: str) -> list[list[dict[str, Any]]]:
        if attack not in row["cells"]:
            raise unknown_name("attack", attack, row["cells"])
        return [
            store.read_json(store.result_path(self.folder, key))["records"]
            for key in row["cells"][attack]["shards"]
        ]


def example_of(record: dict[str, Any]) -> Example:
    return Example(record["example_id"], as_fields(record["original"]), record["label"])


def _unchanged(located: dict[str, Any]) -> Asset:
    name, path = located["name"], Path(located["path"])
    files = [path / member for member in located["members"]]
    if not all(file.is_file() for file in files or [path]):
        raise BenchError(f"{name} is no longer at {path}")
    asset = Asset.of_folder(name, path, files) if files else Asset.of_file(name, path)
    if asset.digest != located["digest"]:
        raise BenchError(f"{name} at {path} is not the one that the run used")
    return asset
