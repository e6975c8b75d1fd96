"""Checking a run's records against its stored models."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from .. import store
from ..engine.referee import is_correct, judge
from ..engine.requests import run_merged
from ..engine.shard import CHARACTERS_IN_FLIGHT, IN_FLIGHT
from ..engine.target import Arena
from ..errors import BenchError
from ..example import as_fields
from .stored import RowFacts, StoredRun, example_of


def verify_run(run: StoredRun) -> pd.DataFrame:
    return pd.DataFrame([cell for row in run.manifest["rows"] for cell in _verify_row(run, row)])


def _verify_row(run: StoredRun, row: RowFacts) -> Iterator[dict[str, Any]]:
    arena: Arena | BenchError
    try:
        trained = run.load(row)
        trained.model.freeze()
        arena = run.arena(row, trained.victim)
    except BenchError as error:
        arena = error
    for attack in row["cells"]:
        try:
            replayed, problems = (
                (0, [str(arena)]) if isinstance(arena, BenchError) else _verify_cell(run, row, attack, arena)
            )
        except BenchError as error:
            replayed, problems = 0, [str(error)]
        names = {key: row[key] for key in ("dataset", "defense", "seed")}
        yield names | {"attack": attack, "replayed": replayed, "problems": problems}


def _verify_cell(run: StoredRun, row: RowFacts, attack: str, arena: Arena) -> tuple[int, list[str]]:
    cell, shards, task = row["cells"][attack], run.shards(row, attack), run.task(row["dataset"])
    problems = [
        f"records/{key}.json was changed after it was written"
        for key, digest, records in zip(cell["shards"], cell["digests"], shards, strict=True)
        if store.digest(records) != digest
    ]
    records = [record for shard in shards for record in shard]
    if cell["failure"]:
        problems.append("the cell is incomplete")
    elif (
        task.sample_digest(list(map(example_of, records)))
        != run.manifest["datasets"][row["dataset"]]["digest"]
    ):
        problems.append("its original texts or labels are not the run's sample")
    replays = (
        (record["example_id"], _replay(arena, record), 0)
        for record in records
        if record["outcome"] != "error"
    )
    for example_id, problem in run_merged(replays, IN_FLIGHT, CHARACTERS_IN_FLIGHT):
        if problem:
            problems.append(f"example {example_id}: {problem}")
    return sum(record["outcome"] == "success" for record in records), problems


async def _replay(arena: Arena, record: dict[str, Any]) -> str | None:
    example, outcome = example_of(record), record["outcome"]
    correct = await is_correct(arena, example)
    if correct != record["correct"] or correct == (outcome == "skipped"):
        return (
            f"the model gets the clean text {'right' if correct else 'wrong'}, but the record says otherwise"
        )
    if record["adversarial"] is None:
        return "a success has no text" if outcome == "success" else None
    text, limits = as_fields(record["adversarial"]), arena.limits(example.fields)
    ruling = await judge(arena, example, limits, text)
    if outcome == "success" and not ruling.success:
        return ruling.broken_limit or "the stored text does not fool the model"
    if outcome != "success" and ruling.success and not record["note"]:
        return "the stored text fools the model, but is not recorded as a success"
    return None if limits.changes(text) == record["words_changed"] else "the count of changed words is wrong"
