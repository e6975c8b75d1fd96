"""What a report is built from: the facts of one or more manifests, and outcomes without texts."""

import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..store import TRANSFER

Facts = dict[str, Any]

_FOLDERS = re.compile(
    r"""(?<![^\s='"(,])(?:~|\.{1,2}|[A-Za-z]:)?[/\\](?:[^\s/\\'",]+[/\\](?=[^\s'",]))*(?=\S)"""
)
_QUOTED_FOLDERS = re.compile(r"""(?<=['"])(?:~|\.{1,2}|[A-Za-z]:)?[/\\][^'"]*[/\\](?=[^'"])""")
_JOB_FAILURE = re.compile(r"[a-z ]+ failed(?=: )(: [\w.-]+, line \d+(?=: ))?(: \w+(Error|Exception)(?=: ))?")


def without_folders(value: Any) -> Any:
    """Cuts each local path down to its last part, since reports get published."""
    if isinstance(value, dict):
        return {key: without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_folders(item) for item in value]
    if isinstance(value, str):
        return _FOLDERS.sub(".../", _QUOTED_FOLDERS.sub(".../", value))
    return value


def _without_message(reason: str) -> str:
    """An exception's message can quote the dataset, so only the place and type of the error are kept."""
    if job := _JOB_FAILURE.match(reason):
        return f"{job[0]} (run.json has the message)"
    return without_folders(reason)


@dataclass
class Cell:
    """One attack on one trained model."""

    outcomes: np.ndarray
    failure: str | None  # None exactly when every example has a record
    shards_with_successes: list[Path]
    bypassed: bool = False  # the attack took its gradients from under an inference-time defense
    sources: list[str] = field(default_factory=list)  # for transfer, the attacks whose texts it replayed

    @classmethod
    def of(cls, outcomes: np.ndarray, expected: int, entry: Facts, shards: list[Path]) -> Self:
        failure = f"{len(outcomes):,} of {expected:,} records"
        if reason := entry.get("failure"):
            failure += f": {_without_message(reason)}"
        is_complete = len(outcomes) == expected > 0
        return cls(
            outcomes,
            None if is_complete else failure,
            shards,
            entry.get("bypassed", False),
            entry.get("sources", []),
        )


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
    audit: Facts | None  # None if it did not finish
    code: str | None
    inputs: str | None
    added_by_attack: int | None
    without_gradient: list[str] | None
    cells: dict[str, Cell]

    @classmethod
    def of(cls, entry: Facts, cells: dict[str, Cell]) -> Self:
        entry = {"code": entry.get("victim", {}).get("code")} | entry
        facts = {name: without_folders(entry.get(name)) for name in ROW_FACTS}
        if TRANSFER in cells and not cells[TRANSFER].sources:
            cells[TRANSFER].sources = sorted(cells.keys() - {TRANSFER})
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
