"""Attacking a list of examples, from their clean verdicts to their records."""

from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from .. import seeds
from ..example import Example, Fields, plain
from ..plugins.attack import Attack
from ..plugins.registry import describe_error
from ..text import fields_of
from .limits import Limits
from .referee import is_correct, judge
from .replay import Replay
from .requests import run_merged
from .target import Arena, NotApplicable, OutOfQueries, Target

Record = dict[str, Any]
IN_FLIGHT = 256
# A search holds a copy of its text for each word that it probes, so memory goes with the summed length.
CHARACTERS_IN_FLIGHT = 100_000


def attack_examples(
    arena: Arena,
    attack: Attack,
    examples: Sequence[Example],
    in_flight: int = IN_FLIGHT,
    on_progress: Callable[[float], None] = lambda _: None,
) -> list[Record]:
    """A record for each example, in order. An exception costs only the example that raised it."""
    limits = {example: arena.limits(example.fields, attack.frozen_column) for example in examples}
    records = {example: _new_record(example, limits[example]) for example in examples}
    proposals: dict[Example, Fields] = {}
    searching: set[Target] = set()
    searched = 0

    async def screen(example: Example) -> None:
        records[example]["correct"] = await is_correct(arena, example)
        if not records[example]["correct"]:
            records[example].update(outcome="skipped", queries=1)

    async def search(example: Example) -> None:
        nonlocal searched
        target = Target(arena, example, limits[example])
        searching.add(target)
        try:
            with suppress(OutOfQueries):
                (target.clean,) = await target.query([target.text])
                if (found := await attack.run(target)) is not None:
                    proposals[example] = fields_of(found)
        finally:
            # A text that is proposed blind needs no guidance, and neither does a replay.
            is_blind = target.queries == 1 and proposals.get(example, example.fields) != example.fields
            records[example].update(
                queries=target.queries,
                out_of_queries=not target.queries_left,
                unguided=not (target.is_guided or is_blind or isinstance(attack, Replay)),
            )
            searching.remove(target)
            searched += 1
            report()

    async def rule(example: Example) -> None:
        proposal = proposals[example]
        ruling = await judge(arena, example, limits[example], proposal)
        records[example].update(adversarial=plain(proposal), words_changed=limits[example].changes(proposal))
        records[example]["note"] = ruling.broken_limit
        if ruling.success:
            records[example].update(
                outcome="success",
                similarity=ruling.similarity,
                predicted=ruling.predicted,
            )

    def phase(
        work: Callable[[Example], Coroutine[Any, Any, None]], chosen: Sequence[Example], width: int
    ) -> None:
        started = ((example, work(example), sum(map(len, example.fields))) for example in chosen)
        for example, error in run_merged(started, width, CHARACTERS_IN_FLIGHT, report):
            if isinstance(error, NotApplicable):
                records[example].update(outcome="not_applicable", note=str(error))
            elif error:
                records[example].update(outcome="error", note=describe_error(error))

    def report() -> None:
        on_progress((searched + sum(target.progress for target in searching)) / len(examples))

    phase(screen, examples, IN_FLIGHT)
    purpose = (arena.seed, *(example.id for example in examples))
    seeds.seed_globals(*purpose)
    arena.victim.rng = seeds.generator(*purpose)
    correct = [example for example in examples if records[example]["correct"]]
    # The longest start first, so that they are not left to finish alone in thin batches.
    correct.sort(key=lambda example: -limits[example].words)
    phase(search, correct, min(in_flight, attack.max_in_flight or in_flight))
    phase(rule, [example for example in examples if example in proposals], IN_FLIGHT)
    for record in records.values():
        if record["outcome"] != "failed":
            record.update(out_of_queries=False, unguided=False)
    return list(records.values())


def _new_record(example: Example, limits: Limits) -> Record:
    return {
        "example_id": example.id,
        "label": example.label,
        "original": plain(example.fields),
        "adversarial": None,
        "outcome": "failed",
        "correct": None,
        "queries": 0,
        "words": limits.words,
        "words_changed": 0,
        "similarity": None,
        "predicted": None,
        "out_of_queries": False,
        "unguided": False,
        "note": None,
    }
