"""The work that both sides of a comparison get, and our side of it."""

import resource
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from bench.engine.arena import Arena
from bench.engine.shard import IN_FLIGHT, attack_examples
from bench.example import Example
from bench.models.batching import Batcher
from bench.models.classifier import Classifier
from bench.plugins.attack import ATTACKS
from bench.plugins.defense import Defense
from bench.records.shards import Precision
from bench.resources.bundle import Resources, Supply
from bench.resources.finder import Finder
from bench.resources.resource import RESOURCES
from bench.threat.protocol import PROTOCOLS
from bench.victims.victim import Victim

SETTINGS: dict[str, dict[str, Any]] = {"bert-attack": {"top_k": 8}}  # TextAttack's own K


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@dataclass
class Work:
    attack: str
    victim: Path
    examples: list[Example]
    supplies: dict[str, Supply]
    columns: tuple[str, ...] = ("text",)
    max_length: int = 128
    device: str = "cpu"
    settings: dict[str, Any] = field(default_factory=dict)
    protocol: str = "literature"
    precision: Precision = Precision()
    shard_size: int = 50

    def path(self, resource: str) -> Path:
        return Resources({}).site(self.supplies[resource].found).path


def find_supply(name: str, sources: Mapping[str, Any], data_dir: Path | None) -> Supply:
    kind = RESOURCES.get(name)(**{"source": sources[name]} if sources.get(name) else {})
    return Supply(kind, kind.find(Finder(Path(), data_dir)))


def find_supplies(
    needs: Collection[str], sources: Mapping[str, Any], data_dir: Path | None
) -> dict[str, Supply]:
    return {name: find_supply(name, sources, data_dir) for name in ("encoder", *needs)}


@dataclass
class Measured:
    records: list[dict[str, Any]]
    seconds: list[float]  # of each example, or one for them all
    peak_megabytes: float = field(default_factory=peak_megabytes)
    model_seconds: float = 0.0
    victim_tokens: int = 0


def arena_of(work: Work) -> Arena:
    """With everything loaded, since loading is timed on no side."""
    model = Classifier.from_checkpoint(work.victim, work.max_length, work.device).freeze()
    texts = [example.fields for example in work.examples]
    victim = Victim.of_model(model, Defense(), texts, work.precision.search)
    resources = Resources(work.supplies, work.device, work.max_length, work.precision)
    for name in work.supplies:
        getattr(resources, name)
    return Arena(victim, PROTOCOLS[work.protocol], resources, work.columns, len(work.columns) - 1)


def ours(work: Work, in_flight: int = IN_FLIGHT) -> Measured:
    arena, shard_size = arena_of(work), work.shard_size
    attack = ATTACKS.get(work.attack)(**SETTINGS.get(work.attack, {}) | work.settings)
    measured = Measured([], [])
    start = time.perf_counter()
    with _timing_models(measured, arena.victim.model):
        for at in range(0, len(work.examples), shard_size):
            measured.records += map(
                vars, attack_examples(arena, attack, work.examples[at : at + shard_size], in_flight)
            )
    seconds = [time.perf_counter() - start]
    return Measured(
        measured.records, seconds, model_seconds=measured.model_seconds, victim_tokens=measured.victim_tokens
    )


@contextmanager
def _timing_models(measured: Measured, victim: Classifier) -> Iterator[None]:
    run = Batcher.run

    def timed(batcher: Batcher, forward: Callable[..., Any], rows: Any, *rest: Any) -> Any:
        start = time.perf_counter()
        results = run(batcher, forward, rows, *rest)
        if batcher.device.type == "cuda":
            torch.cuda.synchronize()
        measured.model_seconds += time.perf_counter() - start
        measured.victim_tokens += sum(len(row.ids) for row in rows) if batcher is victim.batcher else 0
        return results

    with mock.patch.object(Batcher, "run", timed):
        yield


def same_result(left: dict[str, Any], right: dict[str, Any]) -> bool:
    return all(left[key] == right[key] for key in ("outcome", "adversarial", "queries"))
