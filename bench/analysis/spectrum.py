"""The spectral analysis of clean and adversarial features (Figures 1 and 2 of the Subspace Defense paper)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ..engine.shard import attack_examples
from ..errors import BenchError
from ..models.projection import principal_directions, projection
from ..plugins.attack import ATTACKS, Attack
from ..records.manifest import StoredRow
from ..records.shards import Record
from ..registry.validation import validated
from ..resources.resource import RESOURCES
from .stored import StoredRun, TrainedDefense

DIMENSIONS = (1, 2, 3, 5, 10, 20, 50, 100)
MIN_SUCCESSES = 4
MAGNITUDE_DIMENSION = 2  # as in the paper's Figure 2


def overlap(first: Tensor, second: Tensor) -> float:
    """The mean squared cosine of the principal angles between two spaces, given as orthonormal rows."""
    return float((first @ second.T).square().sum() / len(first))


def analyse(run: StoredRun, row: StoredRow, attack: str, fresh: int) -> dict[str, pd.DataFrame]:
    """Subspaces are fitted on every other example, and accuracies are measured on the rest."""
    records = [record for record in run.records(row, attack) if record.outcome != "error"]
    # Samples alternate between the classes, so they are halved within each.
    records.sort(key=lambda record: record.label)
    fitting = [record for record in records[::2] if record.outcome == "success"]
    if len(fitting) < MIN_SUCCESSES:
        raise BenchError(
            f"{attack} has too few successes against {row.defense} for a spectrum: attack more examples"
        )
    trained = run.load(row)
    if trained.defense.acts_at_inference():
        raise BenchError(f"{row.defense} acts at inference, so its features do not explain its predictions")
    trained.model.freeze()
    clean, adversarial = _features(trained, fitting)
    sets = {"clean": clean, "adversarial": adversarial, "perturbation": adversarial - clean}
    fitted = {name: principal_directions(features) for name, features in sets.items()}
    rank = min(len(clean) - 1, clean.shape[1])
    dimensions = [size for size in DIMENSIONS if size <= rank]
    overlaps = {
        f"clean and {name}": [overlap(fitted["clean"][2][:n], fitted[name][2][:n]) for n in dimensions]
        for name in ("adversarial", "perturbation")
    }
    held_out = records[1::2]
    order = np.random.default_rng(0).permutation(len(held_out))
    held_out = [held_out[index] for index in order]
    spectra = {name: values[:rank].numpy() for name, (_, values, _) in fitted.items()}
    chance = np.array(dimensions) / clean.shape[1]
    accuracies = _accuracies(run, row, attack, trained, held_out, fitted, dimensions, fresh)
    return {
        "singular_values": pd.DataFrame({"index": range(1, rank + 1), **spectra}),
        "overlap": pd.DataFrame({"dimension": dimensions, **overlaps, "chance": chance}),
        "magnitudes": _magnitudes(trained, held_out, fitted["clean"]),
        "projection": pd.DataFrame(accuracies),
    }


def _features(trained: TrainedDefense, records: list[Record]) -> tuple[Tensor, Tensor]:
    """Of the originals, and of the successes where there is one."""
    texts = [each.example.fields for each in records] + [each.final for each in records]
    features = trained.model.features(texts)
    return features[: len(records)], features[len(records) :]


@torch.no_grad()
def _magnitudes(trained: TrainedDefense, records: list[Record], fitted: tuple[Tensor, ...]) -> pd.DataFrame:
    mean, _, directions = fitted
    project = projection(mean, directions[:MAGNITUDE_DIMENSION])
    clean, adversarial = _features(trained, records)
    fooled = torch.tensor([record.outcome == "success" for record in records])
    clean, adversarial = clean[fooled], adversarial[fooled]
    columns = {}
    for stage, view in (("before", nn.Identity()), ("after", project)):
        columns[f"clean {stage}"] = (view(clean) - mean).norm(dim=1).numpy()
        columns[f"adversarial {stage}"] = (view(adversarial) - mean).norm(dim=1).numpy()
        columns[f"perturbation {stage}"] = (view(adversarial) - view(clean)).norm(dim=1).numpy()
    return pd.DataFrame(columns)


def _accuracies(
    run: StoredRun,
    row: StoredRow,
    attack_name: str,
    trained: TrainedDefense,
    records: list[Record],
    fitted: dict[str, tuple[Tensor, Tensor, Tensor]],
    dimensions: list[int],
    fresh: int,
) -> Iterator[dict[str, Any]]:
    model, own_adapter = trained.model, trained.model.adapter
    attack = _attack(run, attack_name) if fresh else None
    arena = run.arena(row, trained.victim, *(([attack.threat], attack.prepare()[0]) if attack else ((), ())))
    labels = torch.tensor([record.label for record in records])
    features = torch.stack(_features(trained, records)).to(model.device)
    spaces = [(name, size) for name in ("clean", "adversarial") for size in dimensions]
    for name, size in [("none", model.width), *spaces]:
        layer = nn.Identity() if name == "none" else projection(fitted[name][0], fitted[name][2][:size])
        model.adapter = nn.Sequential(layer, own_adapter).to(model.device)
        with torch.no_grad():
            right = model.head(model.adapter(features)).argmax(-1).cpu() == labels
        afresh = attack_examples(arena, attack, [each.example for each in records[:fresh]]) if attack else []
        yield {
            "subspace": name,
            "dimension": size,
            "clean": 100 * float(right[0].float().mean()),
            "stored attacks": 100 * float(right.all(0).float().mean()),
            "attacked afresh": 100 * np.mean([each.outcome == "failed" for each in afresh] or np.nan),
            "examples": len(records),
            "examples afresh": len(afresh),
        }


def _attack(run: StoredRun, name: str) -> Attack:
    facts = run.manifest.attacks[name]
    attack = validated(ATTACKS.get(facts.plugin), facts.settings, name) if facts.plugin else None
    at_hand = run.manifest.resources.keys() & RESOURCES.built_in_modules().keys()
    if not attack or not at_hand.issuperset(attack.prepare()[0]) or attack.surrogate():
        raise BenchError(f"{name} cannot be run afresh here: choose a black-box attack, or pass --fresh 0")
    return attack
