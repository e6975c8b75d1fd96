"""Joins results that measure the same thing."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel

from ..errors import BenchError
from ..records.loaded import Cell, Results, Row
from ..records.outcomes import ERROR, FAILED, NOT_APPLICABLE, SUCCESS, UNKNOWN, joined
from .comparable import require_comparable


def merge_into(results: Results, other: Results, source: str) -> None:
    require_comparable(results, other, f"cannot merge {source}")
    _renumber(other, results)
    results.training = results.training or other.training
    results.resource_settings = other.resource_settings | results.resource_settings
    results.runs += [run for run in other.runs if run not in results.runs]
    results.baseline = results.baseline or other.baseline
    results.published_tables = list(dict.fromkeys(results.published_tables + other.published_tables))
    results.resources = results.resources | other.resources | results.resources
    results.threats = results.threats | other.threats | results.threats
    results.attacks = results.attacks | other.attacks | results.attacks
    for name, facts in other.datasets.items():
        if facts.train_rows and not results.datasets.setdefault(name, facts).train_rows:
            results.datasets[name].model = facts.model  # in place of a model that was only attacked
        _fill_in(results.datasets.setdefault(name, facts), facts)
        results.datasets[name].notes = list(dict.fromkeys(results.datasets[name].notes + facts.notes))
        if (content := results.datasets[name].content) and facts.content:
            _fill_in(content, facts.content)
            content.resources = facts.content.resources | content.resources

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


def _renumber(other: Results, results: Results) -> None:
    """An example's id is its row in a file, and the same sample may come from files in another order."""
    for row in other.rows:
        ours, theirs = (each.datasets.get(row.dataset) for each in (results, other))
        if ours and theirs and ours.content and theirs.content:
            ids = dict(zip(theirs.content.example_ids, ours.content.example_ids, strict=True))
            for cell in row.cells.values():
                cell.outcomes["example_id"] = [ids[each] for each in cell.outcomes["example_id"].tolist()]
                cell.outcomes = joined([cell.outcomes])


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
