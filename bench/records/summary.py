"""summary.json: enough to rebuild every table and to merge, and safe to publish."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from .. import store
from ..errors import BenchError
from . import outcomes
from .json_file import SUMMARY, as_json, read_json, typed
from .loaded import Cell, Results
from .manifest import RowFacts, RunFacts, Setup
from .migrations import upgraded
from .outcomes import DIGIT_FIELDS, NUMBER_FIELDS, SAMPLE_FIELDS


class Sample(BaseModel):
    """The columns that a dataset's cells share."""

    example_id: list[int]
    label: list[int]
    words: list[int]


class PackedCell(BaseModel):
    """A digit or a number for each example, and a similarity for each success."""

    sample: int
    bypassed: bool = False
    sources: list[str] = []
    findings: dict[str, dict[str, int]] | None = None
    outcome: str
    correct: str
    out_of_queries: str
    overruled: str
    contradicts: str
    unguided: str | None = None
    exhausted: str | None = None
    unjudged: str | None = None
    safe_edits: list[int] | None = None
    queries: list[int]
    words_changed: list[int]
    similarity: list[int]


class PackedRow(RowFacts):
    cells: dict[str, PackedCell]


class Summary(Setup):
    runs: list[RunFacts]
    samples: list[Sample]
    rows: list[PackedRow]


def write_summary(results: Results, path: Path) -> None:
    samples: dict[bytes, tuple[int, Sample]] = {}

    def packed(cell: Cell) -> PackedCell:
        table = cell.outcomes
        if (key := b"".join(table[name].tobytes() for name in SAMPLE_FIELDS)) not in samples:
            samples[key] = len(samples), Sample(**{name: table[name].tolist() for name in SAMPLE_FIELDS})
        columns: dict[str, Any] = {name: (table[name] + ord("0")).tobytes().decode() for name in DIGIT_FIELDS}
        columns |= {name: table[name][_kept(table, name)].tolist() for name in NUMBER_FIELDS}
        columns |= {name: None for name in ("exhausted", "unjudged", "safe_edits") if not table[name].any()}
        return PackedCell(
            sample=samples[key][0],
            bypassed=cell.bypassed,
            sources=cell.sources,
            findings=cell.findings or None,
            **columns,
        )

    rows = [
        dict(row) | {"cells": {name: packed(cell) for name, cell in row.cells.items()}}
        for row in results.rows
    ]
    summary = Summary.model_validate(
        dict(results) | {"rows": rows, "samples": [each for _, each in samples.values()]}
    )
    store.write_text(path, as_json(summary.model_dump(), separators=(",", ":")) + "\n")


def read_summary(path: Path) -> Results:
    content = read_json(path)
    if "samples" not in content:
        raise BenchError(f"{path} is not a summary: name a run folder or its {SUMMARY}")
    summary = typed(Summary, upgraded(content), path)

    def unpacked(cell: PackedCell) -> Cell:
        sample = summary.samples[cell.sample]
        table = np.zeros(len(sample.example_id), outcomes.DTYPE)
        table["similarity"], table["unguided"] = outcomes.NO_SIMILARITY, outcomes.UNKNOWN
        for name in (*SAMPLE_FIELDS, *DIGIT_FIELDS, *NUMBER_FIELDS):
            values = getattr(sample if name in SAMPLE_FIELDS else cell, name)
            if isinstance(values, str):
                values = np.frombuffer(values.encode(), np.uint8) - ord("0")
                if (values >= len(outcomes.OUTCOMES)).any():
                    raise ValueError(f"{name} holds an unknown code")
            if values is not None:  # the reshape stops numpy from spreading one value over the column
                table[name][_kept(table, name)] = np.reshape(values, _kept(table, name).sum())
        return Cell(
            outcomes.joined([table]),
            bypassed=cell.bypassed,
            sources=cell.sources,
            findings=cell.findings or {},
        )

    return Results.of(summary, summary.runs, summary.rows, unpacked)


def _kept(table: np.ndarray, column: str) -> np.ndarray:
    return (table["outcome"] == outcomes.SUCCESS) | (column != "similarity")
