"""How full the engine keeps a device, and what reduced precision changes. It needs no Ray."""

import dataclasses
import time
from typing import Any

import torch

from bench.jobs.hardware import probe
from bench.models.classifier import Classifier

from .sides import Work, ours

SHARD_SIZE = 250
ONE_AT_A_TIME_EXAMPLES = 20


def bare_tokens_per_second(work: Work, precision: str) -> float:
    model = Classifier.from_checkpoint(work.victim, work.max_length, work.device).freeze()
    model.precision = precision
    rows = model.tokenizer.encode([example.fields for example in work.examples])
    rows *= 1 + 20 * model.batcher.tokens_per_batch // sum(len(row.ids) for row in rows)
    model.logits_of(rows)
    start = time.perf_counter()
    model.logits_of(rows)
    return sum(len(row.ids) for row in rows) / (time.perf_counter() - start)


def compare(work: Work) -> list[dict[str, Any]]:
    precision = probe().precision("auto").search
    few = dataclasses.replace(work, examples=work.examples[:ONE_AT_A_TIME_EXAMPLES])
    ours(few, precision=precision)  # warms up
    sides = {
        f"batched, {precision}": ours(work, shard_size=SHARD_SIZE, precision=precision),
        f"one example at a time, {precision}": ours(few, in_flight=1, precision=precision),
    }
    if precision != "float32":
        sides["batched, float32"] = ours(work, shard_size=SHARD_SIZE)
    bare = bare_tokens_per_second(work, precision)
    return [
        {
            "side": side,
            "device": torch.device(work.device).type,
            "queries/s": round(sum(record["queries"] for record in measured.records) / sum(measured.seconds)),
            "of the bare tokens/s": f"{measured.victim_tokens / sum(measured.seconds) / bare:.0%}",
            "accuracy under attack": 100
            * sum(each["outcome"] == "failed" for each in measured.records)
            / len(measured.records),
        }
        for side, measured in sides.items()
    ]
