"""Joins results that measure the same thing, and names the difference between those that do not."""

from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from ..errors import BenchError
from ..records.loaded import Cell, Results, Row
from ..records.outcomes import ERROR, FAILED, NOT_APPLICABLE, SUCCESS, UNKNOWN

MAX_LISTED = 5


class Kind(IntEnum):
    """In the order of listing: a digest mostly differs because of something that can be read."""

    READABLE = 0
    DIGEST = 1
    WEIGHTS = 2


class Shared(NamedTuple):
    """A fact that both sides state."""

    what: str
    ours: Any
    theirs: Any
    kind: Kind = Kind.READABLE


DATASET_FACTS = {
    "examples": ("number of examples", Kind.READABLE),
    "digest": ("sample digest", Kind.DIGEST),
    "labels": ("labels", Kind.READABLE),
    "train_rows": ("number of training rows", Kind.READABLE),
    "train_digest": ("training data", Kind.DIGEST),
    "max_length": ("maximum length", Kind.READABLE),
    "editable": ("editable field", Kind.READABLE),
}
METHOD_FACTS = {
    "plugin": ("plugin", Kind.READABLE),
    "settings": ("settings", Kind.READABLE),
    "training": ("training", Kind.READABLE),
    "code": ("code", Kind.DIGEST),
    "inputs": ("files, label map or training attack", Kind.DIGEST),
}


def merge_into(results: Results, other: Results, source: str) -> None:
    if differences := [fact for fact in _shared_facts(results, other) if fact.ours != fact.theirs]:
        raise BenchError(f"cannot merge {source}: {_explained(differences)}")

    results.runs += [run for run in other.runs if run not in results.runs]
    results.baseline = results.baseline or other.baseline
    results.published_tables = list(dict.fromkeys(results.published_tables + other.published_tables))
    results.resources = results.resources | other.resources | results.resources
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


def _explained(differences: list[Shared]) -> str:
    differences = sorted(differences, key=lambda fact: fact.kind)
    listed = [f"{fact.what} ({fact.theirs}, against {fact.ours})" for fact in differences[:MAX_LISTED]]
    message = f"it differs in {'; '.join(listed)}" + "; and more" * (len(differences) > MAX_LISTED)
    if all(fact.kind is Kind.WEIGHTS for fact in differences):
        message += (
            ". Weights differ between processors and thread counts: run your grid again without that row, "
            "or with another seed. To add an attack to a row, run it where that row's model is stored"
        )
    return message


def _shared_facts(ours: Results, theirs: Results) -> list[Shared]:
    mine, other = dict(ours.protocol), dict(theirs.protocol)
    exact = [Shared("the split", ours.split, theirs.split)]
    exact += [Shared(f"the protocol's {key}", mine.get(key), other.get(key)) for key in mine | other]
    optional = []
    for noun in "resource", "attack":
        mine, other = getattr(ours, f"{noun}s"), getattr(theirs, f"{noun}s")
        optional += [
            Shared(f"the digest of the {noun} {name!r}", facts.digest, other[name].digest, Kind.DIGEST)
            for name, facts in mine.items()
            if name in other
        ]
    for name in (name for name in ours.datasets if name in theirs.datasets):
        first, second = ours.datasets[name], theirs.datasets[name]
        optional += [
            Shared(f"the {what} of {name}", getattr(first, key), getattr(second, key), kind)
            for key, (what, kind) in DATASET_FACTS.items()
        ]
        optional.append(
            Shared(
                f"the base model of {name}",
                first.model and first.model.digest,
                second.model and second.model.digest,
                Kind.DIGEST,
            )
        )

    by_seed = {row.key: row for row in ours.rows}
    by_name: dict[tuple[str, str, str], Any] = {}
    for row in ours.rows:
        known = {key: value for key in METHOD_FACTS if (value := getattr(row, key)) is not None}
        by_name |= {(row.dataset, row.defense, key): value for key, value in known.items()}
    for row in theirs.rows:
        where = f"{row.defense!r} on {row.dataset}"
        if twin := by_seed.get(row.key):
            optional.append(
                Shared(f"the weights of {where}, seed {row.seed}", twin.weights, row.weights, Kind.WEIGHTS)
            )
        # Rows of one name are pooled as seeds of one method.
        optional += [
            Shared(
                f"the {what} of {where}",
                by_name.get((row.dataset, row.defense, key)),
                getattr(row, key),
                kind,
            )
            for key, (what, kind) in METHOD_FACTS.items()
        ]
    return exact + [fact for fact in optional if None not in (fact.ours, fact.theirs)]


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
