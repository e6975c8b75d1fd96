"""A run as a report sees it: its facts without local paths, and its outcomes without texts."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from . import outcomes
from .json_file import DamagedFile
from .manifest import TRANSFER, Manifest, RowFacts, RunFacts, Setup, StoredCell
from .migrations import was_unguided
from .shards import REWRITE, read_records, read_verdicts, stored_paths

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
    failure: str | None = None  # None exactly when every example has a record
    shards_with_successes: list[Path] = field(default_factory=list)
    bypassed: bool = False  # the attack took its gradients from under an inference-time defense
    sources: list[str] = field(default_factory=list)  # for transfer, the attacks whose texts it replayed
    findings: dict[str, dict[str, int]] = field(
        default_factory=dict
    )  # how often its attack noted each answer


class Row(RowFacts, arbitrary_types_allowed=True):
    cells: dict[str, Cell]

    @property
    def key(self) -> tuple[str, str, int]:
        return self.dataset, self.defense, self.seed


class Results(Setup):
    """One run, or comparable ones merged."""

    runs: list[RunFacts]
    rows: list[Row]

    @classmethod
    def of(
        cls, setup: Setup, runs: list[RunFacts], stored: list[Any], read_cell: Callable[[Any], Cell]
    ) -> Self:
        rows = []
        for facts in stored:
            cells = {attack: read_cell(cell) for attack, cell in facts.cells.items()}
            rows.append(Row(**_public(facts, RowFacts), cells=cells))
            for attack, cell in cells.items():
                _complete(cell, attack, rows[-1], setup)
        return cls(
            **_public(setup, Setup), runs=[RunFacts(**_public(run, RunFacts)) for run in runs], rows=rows
        )


def read_run(run_dir: Path, manifest: Manifest | None = None) -> Results:
    def read_cell(stored: StoredCell) -> Cell:
        """Damage costs only the cell that it is in, so that the rest of a long run is still reported."""
        verdicts: dict[int, bool] = {}
        for path in stored_paths(run_dir, stored.meaning):
            with suppress(DamagedFile):  # those successes then show as unchecked
                verdicts |= read_verdicts(path)
        parts, reason, findings = {}, stored.failure, defaultdict[str, Counter[str]](Counter)
        for path in stored_paths(run_dir, stored.shards):
            try:
                parts[path] = outcomes.from_records(records := read_records(path), verdicts)
                for question, answer in (pair for each in records for pair in (each.findings or {}).items()):
                    findings[question][answer] += 1
            except DamagedFile:
                reason = reason or f"records/{path.name} is damaged; running the grid again rebuilds it"
        with_successes = [path for path, part in parts.items() if (part["outcome"] == outcomes.SUCCESS).any()]
        return Cell(
            outcomes.joined(list(parts.values())),
            reason,
            with_successes,
            stored.bypassed,
            [],
            {question: dict(counts) for question, counts in findings.items()},
        )

    manifest = manifest or Manifest.read(run_dir)
    return Results.of(manifest, [manifest], manifest.rows, read_cell)


def _public(model: BaseModel, kind: type[BaseModel]) -> dict[str, Any]:
    """The fields of `kind`, with no local path but in the names of rows."""
    fields = model.model_dump(include=set(kind.model_fields))
    return {
        key: value if key in ("dataset", "defense", "baseline") else without_folders(value)
        for key, value in fields.items()
    }


def _complete(cell: Cell, attack: str, row: Row, setup: Setup) -> None:
    """Fills in what follows from the rest of the run."""
    table, expected = cell.outcomes, setup.datasets[row.dataset].examples
    reason = f": {_without_message(cell.failure)}" if cell.failure else ""
    cell.failure = None if len(table) == expected > 0 else f"{len(table):,} of {expected:,} records{reason}"
    if attack == TRANSFER:
        rewriting = {name for name in row.cells if setup.attacks[name].threat == REWRITE}
        cell.sources = cell.sources or sorted(rewriting - {TRANSFER})
    unknown = table["unguided"] == outcomes.UNKNOWN
    was_flat = was_unguided(row.audit, setup.attacks[attack].plugin)
    table["unguided"][unknown] = (table["outcome"][unknown] == outcomes.FAILED) & was_flat
