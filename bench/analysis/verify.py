"""Checking a run's records against its stored models."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import pandas as pd

from ..engine.arena import Arena
from ..engine.merging import merged, run_merged
from ..engine.shard import CHARACTERS_IN_FLIGHT, IN_FLIGHT
from ..errors import BenchError
from ..example import as_fields
from ..records.manifest import StoredRow
from ..records.shards import Record, records_digest, result_path
from ..threat.referee import Claim, Referee
from .proofs import check_proofs
from .stored import StoredRun


def verify_run(run: StoredRun) -> pd.DataFrame:
    return pd.DataFrame([cell for row in run.manifest.rows for cell in _verify_row(run, row)])


def _verify_row(run: StoredRun, row: StoredRow) -> Iterator[dict[str, Any]]:
    @cache
    def arena() -> Arena:
        trained = run.load(row)
        trained.model.freeze()
        return run.arena(row, trained.victim, [run.manifest.attacks[name].threat for name in row.cells])

    for attack in row.cells:
        try:
            replayed, problems = _verify_cell(run, row, attack, arena())
            reproved, disproved = check_proofs(run, row, attack, arena())
        except BenchError as error:
            replayed, problems, reproved, disproved = 0, [str(error)], 0, []
        names = {"dataset": row.dataset, "defense": row.defense, "seed": row.seed, "attack": attack}
        yield names | {"replayed": replayed, "reproved": reproved, "problems": problems + disproved}


def _verify_cell(run: StoredRun, row: StoredRow, attack: str, arena: Arena) -> tuple[int, list[str]]:
    cell, records, referee = row.cells[attack], run.records(row, attack), arena.referee
    problems = [
        f"records/{key}.json was changed after it was written"
        for key, digest in zip(cell.shards, cell.digests, strict=True)
        if records_digest(result_path(run.folder, key)) != digest
    ]
    sample = run.task(row.dataset).sample_digest([record.example for record in records])
    if cell.failure:
        problems.append("the cell is incomplete")
    elif sample != run.manifest.datasets[row.dataset].digest:
        problems.append("its original texts or labels are not the run's sample")
    threat = run.manifest.attacks[attack].threat
    replays = (
        (each.example_id, _replay(arena, referee, each, threat), 0)
        for each in records
        if each.outcome != "error"
    )
    ended = run_merged(replays, IN_FLIGHT, CHARACTERS_IN_FLIGHT)
    problems += [f"example {example_id}: {problem}" for example_id, problem in ended if problem]
    return sum(record.outcome == "success" for record in records), problems


async def _replay(arena: Arena, referee: Referee, record: Record, threat: str) -> str | None:
    example, outcome = record.example, record.outcome
    (correct,) = await merged(referee.are_correct, [example])
    if correct != record.correct or correct == (outcome == "skipped"):
        return (
            f"the model gets the clean text {'right' if correct else 'wrong'}, but the record says otherwise"
        )
    if record.adversarial is None:
        return "a success has no text" if outcome == "success" else None
    text, limits = as_fields(record.adversarial), arena.limits(example.fields, threat=threat)
    (ruling,) = await merged(referee.rule, [Claim(example, limits, text)])
    if outcome == "success" and not ruling.success:
        return ruling.broken_limit or "the stored text does not fool the model"
    if outcome != "success" and ruling.success and not record.note:
        return "the stored text fools the model, but is not recorded as a success"
    return None if limits.changes(text) == record.words_changed else "the count of changed words is wrong"
