"""What a report is built from: the facts of one or more manifests, and outcomes without texts."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

Facts = dict[str, Any]

_FOLDERS = re.compile(
    r"""(?<![^\s='"(,])(?:~|\.{1,2}|[A-Za-z]:)?[/\\](?:[^\s/\\'",]+[/\\](?=[^\s'",]))*(?=\S)"""
)
_QUOTED_FOLDERS = re.compile(r"""(?<=['"])(?:~|\.{1,2}|[A-Za-z]:)?[/\\][^'"]*[/\\](?=[^'"])""")


def without_folders(value: Any) -> Any:
    """Cuts each local path down to its last part, since reports get published."""
    if isinstance(value, dict):
        return {key: without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_folders(item) for item in value]
    if isinstance(value, str):
        return _FOLDERS.sub(".../", _QUOTED_FOLDERS.sub(".../", value))
    return value


@dataclass
class Cell:
    """One attack on one trained model."""

    outcomes: np.ndarray
    failure: str | None  # None exactly when every example has a record
    shards_with_successes: list[Path]

    @classmethod
    def of(cls, outcomes: np.ndarray, expected: int, reason: str | None, shards: list[Path]) -> Self:
        count = f"{len(outcomes):,} of {expected:,} records"
        failure = f"{count}: {without_folders(reason)}" if reason else count
        return cls(outcomes, None if len(outcomes) == expected > 0 else failure, shards)


@dataclass
class Row:
    """One defense, trained on one dataset with one seed."""

    dataset: str
    defense: str
    seed: int
    plugin: str | None
    settings: Facts | None
    training: Facts | None
    sweep: Facts | None
    trained_against: str | None
    train_seconds: float | None
    weights: str | None
    audit: Facts | None
    cells: dict[str, Cell]

    @classmethod
    def of(cls, entry: Facts, cells: dict[str, Cell]) -> Self:
        facts = {name: without_folders(entry.get(name)) for name in ROW_FACTS}
        return cls(**facts | {name: entry[name] for name in ("dataset", "defense", "seed")}, cells=cells)

    @property
    def key(self) -> tuple[str, str, int]:
        return self.dataset, self.defense, self.seed


ROW_FACTS = tuple(item.name for item in fields(Row) if item.name != "cells")
RUN_FACTS = ("grid", "command", "hardware", "precision")


@dataclass
class Results:
    """Comparable runs, merged. The fields are the manifest's: see docs/records.md."""

    runs: list[Facts]  # the RUN_FACTS of each run
    split: str
    baseline: str | None
    clean_margin: float
    published_tables: list[int]
    protocol: Facts
    resources: dict[str, Facts]
    datasets: dict[str, Facts]
    attacks: dict[str, Facts]
    rows: list[Row]

    @classmethod
    def of(cls, content: Facts, runs: list[Facts], rows: list[Row]) -> Self:
        facts = {name: without_folders(content[name]) for name in SHARED_FACTS}
        return cls(**facts | {"baseline": content["baseline"]}, runs=without_folders(runs), rows=rows)


SHARED_FACTS = tuple(item.name for item in fields(Results) if item.name not in ("runs", "rows"))
