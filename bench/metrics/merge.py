"""Joins results that measure the same thing, and names the difference between those that do not."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel

from ..errors import BenchError
from ..records.loaded import Cell, Results, Row
from ..records.outcomes import ERROR, FAILED, NOT_APPLICABLE, SUCCESS, UNKNOWN

MAX_LISTED = 5
# In the order of listing, since a digest mostly differs because of something that can be read.
READABLE, DIGEST, WEIGHTS = range(3)
DATASET_FACTS = {
    "examples": (READABLE, "number of examples"),
    "digest": (DIGEST, "sample digest"),
    "labels": (READABLE, "labels"),
    "train_rows": (READABLE, "number of training rows"),
    "train_digest": (DIGEST, "training data"),
    "max_length": (READABLE, "maximum length"),
    "editable": (READABLE, "editable field"),
}
METHOD_FACTS = {
    "plugin": (READABLE, "plugin"),
    "settings": (READABLE, "settings"),
    "training": (READABLE, "training"),
    "code": (DIGEST, "code"),
    "inputs": (DIGEST, "files, label map or training attack"),
}


def merge_into(results: Results, other: Results, source: str) -> None:
    if differences := sorted(_differences(results, other), key=lambda each: each[0]):
        listed = "; ".join(text for _, text in differences[:MAX_LISTED])
        message = f"cannot merge {source}: it differs in {listed}" + "; and more" * bool(
            differences[MAX_LISTED:]
        )
        if differences[0][0] == WEIGHTS:
            message += (
                ". Weights differ between processors and thread counts: run your grid again without that "
                "row, or with another seed. To add an attack to a row, run it where its model is stored"
            )
        raise BenchError(message)

    results.runs += [run for run in other.runs if run not in results.runs]
    results.baseline = results.baseline or other.baseline
    results.published_tables = list(dict.fromkeys(results.published_tables + other.published_tables))
    results.resources = results.resources | other.resources | results.resources
    results.threats = results.threats | other.threats | results.threats
    results.attacks = results.attacks | other.attacks | results.attacks
    for name, facts in other.datasets.items():
        _fill_in(results.datasets.setdefault(name, facts), facts)
        results.datasets[name].notes = list(dict.fromkeys(results.datasets[name].notes + facts.notes))

    rows = {row.key: row for row in results.rows}
    for row in other.rows:
        if row.key in rows:
            _merge_row(rows[row.key], row)
        else:
            results.rows.append(row)


def check_samples(results: Results) -> None:
    """Worst cases and paired tests line cells up by position, so complete ones must hold the same ids."""
    first_ids: dict[str, np.ndarray] = {}
    for row in results.rows:
        for attack, cell in row.cells.items():
            ids = cell.outcomes["example_id"]
            if cell.failure is None and not np.array_equal(first_ids.setdefault(row.dataset, ids), ids):
                raise BenchError(
                    f"the records of {attack} on {row.defense} are for other examples of {row.dataset} "
                    "than those of the other cells"
                )


def _differences(ours: Results, theirs: Results) -> Iterator[tuple[int, str]]:
    mine, other = dict(ours.protocol), dict(theirs.protocol)
    for key in mine | other:
        # A limit that is newer than one side does not matter while it is off.
        if mine.get(key) != other.get(key) and (key in mine and key in other or (mine | other)[key]):
            yield READABLE, f"the protocol's {key} ({other.get(key)}, against {mine.get(key)})"
    known = {(kind, what): value for kind, what, value in _facts(ours) if value is not None}
    for kind, what, value in _facts(theirs):
        if value is not None and known.get((kind, what), value) != value:
            yield kind, f"the {what} ({value}, against {known.pop((kind, what))})"


def _facts(results: Results) -> Iterator[tuple[int, str, Any]]:
    """What another side must agree with, if both know it."""
    yield READABLE, "split", results.split
    for noun in "resource", "attack", "threat":
        for name, each in getattr(results, f"{noun}s").items():
            yield DIGEST, f"digest of the {noun} {name!r}", each.digest
    for name, facts in results.datasets.items():
        for key, (kind, what) in DATASET_FACTS.items():
            yield kind, f"{what} of {name}", getattr(facts, key)
        yield DIGEST, f"base model of {name}", facts.model and facts.model.digest
    for row in results.rows:
        yield WEIGHTS, f"weights of {row.defense!r} on {row.dataset}, seed {row.seed}", row.weights
        for key, (kind, what) in METHOD_FACTS.items():  # rows of one name are pooled as seeds of one method
            yield kind, f"{what} of {row.defense!r} on {row.dataset}", getattr(row, key)


def _fill_in(ours: BaseModel, theirs: BaseModel) -> None:
    for name, value in ours:
        if value is None:
            setattr(ours, name, getattr(theirs, name))


def _merge_row(row: Row, other: Row) -> None:
    _fill_in(row, other)
    for attack, cell in other.cells.items():
        row.cells[attack] = _merged_cell(row.cells.get(attack, cell), cell)


def _merged_cell(*cells: Cell) -> Cell:
    """The same whichever comes first."""
    other, best = sorted(cells, key=_quality)
    if best.sources == other.sources or other.failure:
        return best
    # Replays of different attacks: an example survives only if it survives both.
    ours, theirs = best.outcomes["outcome"], other.outcomes["outcome"]
    is_worse = (theirs == SUCCESS) | ((theirs == ERROR) & (ours == FAILED)) | (ours == NOT_APPLICABLE)
    return replace(
        best,
        outcomes=np.where(is_worse & (ours != SUCCESS), other.outcomes, best.outcomes),
        shards_with_successes=best.shards_with_successes + other.shards_with_successes,
        sources=sorted({*best.sources, *other.sources}),
    )


def _quality(cell: Cell) -> tuple[Any, ...]:
    """Complete, then free of errors, then checked for meaning, then the stronger attack."""
    outcome = cell.outcomes["outcome"]
    return (
        len(outcome),
        -(outcome == ERROR).sum(),
        (cell.outcomes["contradicts"] != UNKNOWN).sum(),
        (outcome == SUCCESS).sum(),
        len(cell.shards_with_successes),
        cell.bypassed,
        cell.outcomes.tobytes(),
    )
