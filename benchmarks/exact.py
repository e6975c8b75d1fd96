"""The exact search beside other searches of the same swaps, and the engine's own ceiling."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from itertools import batched, combinations, product
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers
from bench.attacks.auto_synonym import AutoSynonym
from bench.attacks.auto_typo import AutoTypo
from bench.attacks.textfooler import TextFooler

from bench.engine.arena import Arena
from bench.engine.shard import attack_examples
from bench.engine.target import Target
from bench.example import Fields
from bench.models.tokens import Encoded
from bench.plugins.attack import Attack
from bench.records.shards import Record
from bench.threat.limits import ThreatLimits

from .sides import Work, arena_of

PLAIN_BATCH = 64
TIMED_ONE_IN = 40


def timed(arena: Arena, attack: Attack, work: Work) -> tuple[list[Record], float]:
    """The records of the examples that were right, and the seconds."""
    start = time.perf_counter()
    shards = batched(work.examples, work.shard_size)
    records = [each for shard in shards for each in attack_examples(arena, attack, shard)]
    if errors := [each.note for each in records if each.outcome == "error"]:
        raise RuntimeError(errors[0])
    return [each for each in records if each.correct], time.perf_counter() - start


def line(name: str, records: list[Record], seconds: float) -> dict[str, Any]:
    queries = sum(each.queries for each in records)
    return {
        "search": name,
        "right": len(records),
        "left": sum(each.outcome == "failed" for each in records),
        "queries each": round(queries / len(records)),
        "seconds": round(seconds, 1),
        "queries/s": round(queries / seconds),
    }


def strength(work: Work) -> list[dict[str, Any]]:
    arena = arena_of(work)
    searches = {
        "textfooler": TextFooler(neighbours=8),
        "full beam of 4": AutoSynonym(exact_edits=1, beam=4, shortlist=10**6),
        "auto-synonym, before the pairs": AutoSynonym(exact_edits=1),
        "auto-synonym": AutoSynonym(),
    }
    return [line(name, *timed(arena, attack, work)) for name, attack in searches.items()]


def reach(work: Work) -> list[dict[str, Any]]:
    """The share of all the texts whose proof fits the default budget, and the time of a few."""
    arena, rows = arena_of(work), []
    few = dataclasses.replace(work, examples=work.examples[: max(1, len(work.examples) // TIMED_ONE_IN)])
    for attack in AutoSynonym(), AutoTypo():
        targets = (
            Target(arena, each, arena.limits(each.fields, threat=attack.threat)) for each in work.examples
        )
        counts = np.array([[each.space.count(size) for size in (1, 2)] for each in targets])
        shares = (np.maximum.accumulate(counts, axis=1) <= attack.max_texts).mean(0)
        fits = {"one edit fits": f"{shares[0]:.0%}", "two fit": f"{shares[1]:.0%}"}
        rows.append(line(attack.name, *timed(arena, attack, few)) | fits)
    return rows


def proving(work: Work) -> list[dict[str, Any]]:
    """Both sides stop at an example's first batch with a flip."""
    arena = arena_of(work)
    records, own = timed(arena, AutoSynonym(beam=0), work)
    tokenizer = transformers.AutoTokenizer.from_pretrained(work.victim)
    model = (
        transformers.AutoModelForSequenceClassification.from_pretrained(work.victim).to(work.device).eval()
    )

    @torch.no_grad()
    def flips(texts: list[Fields], label: int) -> bool:
        for some in batched(sorted(texts, key=lambda text: sum(map(len, text))), PLAIN_BATCH):
            columns = map(list, zip(*some, strict=True))
            batch = tokenizer(
                *columns, padding=True, truncation=True, max_length=work.max_length, return_tensors="pt"
            )
            if (model(**batch.to(work.device)).logits.argmax(1) != label).any():
                return True
        return False

    start, same = time.perf_counter(), 0
    for record in records:
        limits = arena.limits(record.example.fields, threat="synonym")
        sizes = (size for size in (1, 2) if flips(list(_swapped(limits, size)), record.label))
        same += next(sizes, 3) - 1 == record.safe_edits
    plain = time.perf_counter() - start
    compared = {
        "same verdict": same,
        "plain loop, seconds": round(plain, 1),
        "faster by": round(plain / own, 1),
    }
    return [line("two swaps", records, own) | compared]


def _swapped(limits: Any, size: int) -> Iterator[Fields]:
    assert isinstance(limits, ThreatLimits)
    for indices in combinations(limits.replacements, size) if size <= limits.max_changes else ():
        for words in product(*(limits.replacements[index] for index in indices)):
            text = limits.text
            for index, word in zip(indices, words, strict=True):
                text = text.replace(index, word)
            yield text.fields


def ceiling(work: Work) -> list[dict[str, Any]]:
    """With models that cost nothing, but whose batches are still made. No text flips."""
    work = dataclasses.replace(work, examples=[each._replace(label=0) for each in work.examples])
    arena = arena_of(work)
    model, encoder = arena.victim.model, arena.resources.encoder
    assert model is not None

    def scores(rows: Sequence[Encoded]) -> np.ndarray:
        sums = model.batcher.map(lambda batch: batch.ids.sum(1), rows).numpy()
        return np.stack([np.full(len(rows), 2.0), sums % 997 / 997], 1)

    def vectors(rows: Sequence[Encoded]) -> np.ndarray:
        return encoder.batcher.map(lambda batch: torch.ones(len(batch.ids), 1), rows).numpy()

    with (
        mock.patch.object(model, "logits_of", scores),
        mock.patch.object(encoder, "vectors", vectors),
        mock.patch.object(arena.resources.gate, "is_likely", lambda pairs, _: np.ones(len(pairs), bool)),
    ):
        # A worker attacks the same texts on row after row, and keeps their tags and tokens.
        searches = {
            "textfooler": TextFooler(),
            "textfooler, again": TextFooler(),
            "auto-synonym": AutoSynonym(),
        }
        return [line(name, *timed(arena, attack, work)) for name, attack in searches.items()]
