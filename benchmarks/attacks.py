"""Black-box attacks: our engine beside TextAttack, each in a fresh process with the same threads."""

import dataclasses
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from bench.jobs.workspace import tune_process
from bench.records.shards import Precision

from . import sides
from .sides import Measured, Work
from .textattack_side import textattack


def isolated(threads: int, side: Callable[..., Measured], *arguments: Any) -> Measured:
    """In a process of its own, so that the peak memory is its own."""
    prepare = tune_process if side is sides.ours else torch.set_num_threads
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), prepare, (threads,)) as pool:
        return pool.submit(side, *arguments).result()


def compare(work: Work, threads: int, as_shipped: int, differences: bool) -> list[dict[str, Any]]:
    own = isolated(threads, sides.ours, work)
    theirs = isolated(threads, textattack, work)
    rows = [
        line("bench", own, own) | {"in models": f"{own.model_seconds / sum(own.seconds):.0%}"},
        line("TextAttack, padding fixed", theirs, own),
    ]
    if work.precision != Precision():
        rows.append(
            line(
                "bench in float32",
                isolated(threads, sides.ours, dataclasses.replace(work, precision=Precision())),
                own,
            )
        )
    if as_shipped:
        few = dataclasses.replace(work, examples=work.examples[:as_shipped])
        own_few = isolated(threads, sides.ours, few)
        rows.append(line("TextAttack as shipped", isolated(threads, textattack, few, False), own_few))
    for example, left, right in zip(work.examples, own.records, theirs.records, strict=True):
        if differences and not sides.same_result(left, right):
            print(f"example {example.id}: {example.fields!r}")
            for name, record in (("bench", left), ("TextAttack", right)):
                print(
                    f"  {name}: {record['outcome']}, {record['queries']} queries, {record['adversarial']!r}"
                )
    return rows


def line(side: str, measured: Measured, own: Measured) -> dict[str, Any]:
    records, seconds = measured.records, sum(measured.seconds)
    attacked = [record["outcome"] == "success" for record in records if record["outcome"] != "skipped"]
    pairs = list(zip(records, own.records, strict=False))
    return {
        "side": side,
        "examples": len(records),
        "seconds": round(seconds, 1),
        "queries/s": round(sum(record["queries"] for record in records) / seconds, 1),
        "peak MB": round(measured.peak_megabytes),
        "success rate": round(100 * sum(attacked) / max(1, len(attacked)), 1),
        "left": len(attacked) - sum(attacked),
        "same outcome": sum(left["outcome"] == right["outcome"] for left, right in pairs),
        "identical": sum(sides.same_result(left, right) for left, right in pairs),
        "bench is faster by": round(seconds / sum(own.seconds), 1),
    }
