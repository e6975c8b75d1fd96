"""What every defense must do."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .. import seeds
from ..analysis.stored import StoredRun
from ..models.classifier import Classifier
from ..victims.victim import Victim
from .tiny import completed, require, tiny_grid

TEXTS = [("A warm, funny film.",), ("Dull.",), ("",), ("Ünïcödé 好 🙂 [SEP] " + "word " * 300,)]
PAIRS = [("A warm, funny film.", "It is good."), ("Dull.", "")]


def check_defense(name: str, grid: Path, out: Path) -> Iterator[str]:
    checked = tiny_grid(grid, defenses=[name])
    defense: Any = checked.all_rows[0].defense
    train, trained = defense.train, []

    def train_and_keep(training: Any) -> Classifier:
        trained.append(train(training))
        return trained[-1]

    defense.train = train_and_keep
    completed(checked, out)
    stored = StoredRun(out)
    (row,) = stored.manifest.rows
    idle = row.without_gradient or []
    require(not idle, f"these are trainable, but never get a gradient: {', '.join(idle[:5])}")
    yield "it trains, is saved and can be attacked"
    victims = Victim.of_model(trained[-1].eval(), defense, TEXTS), stored.load(row).victim
    for texts in (TEXTS, PAIRS):
        before, after = (_logits(victim, texts) for victim in victims)
        require(before.shape == (len(texts), 2), f"it gives {before.shape} logits for {len(texts)} texts")
        same = np.allclose(before, after, rtol=1e-4, atol=1e-4)
        require(same, "it reloads to other logits: keep what it learns in modules that `build` adds")
    yield "it reloads to the same logits, on single texts and pairs"


def _logits(victim: Victim, texts: Any) -> np.ndarray:
    seeds.seed_globals("contract")
    return victim.logits(texts, seeds.generator("contract"))
