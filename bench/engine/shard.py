"""Attacking a list of examples, from their clean verdicts to their records."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from .. import seeds
from ..example import Example, Fields, plain
from ..plugins.attack import Attack
from ..records.shards import Record
from ..registry.registry import describe_error
from ..text import fields_of
from ..threat.referee import Claim
from .arena import Arena
from .merging import merged, run_merged
from .replay import Replay
from .target import NotApplicable, OutOfQueries, Target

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
    limits = {each: arena.limits(each.fields, attack.frozen_column, attack.threat) for each in examples}
    records = {
        each: Record(example_id=each.id, label=each.label, original=plain(each.fields), words=0)
        for each in examples
    }
    referee = arena.referee
    proposals: dict[Example, Fields] = {}
    searching: set[Target] = set()
    searched = 0

    async def screen(example: Example) -> None:
        record, unjudged = records[example], limits[example].unjudged
        record.unjudged, record.words = unjudged is not None, limits[example].words
        (record.correct,) = await merged(referee.are_correct, [example])
        if not record.correct:
            record.outcome, record.queries = "skipped", 1
        elif unjudged:
            raise NotApplicable(unjudged)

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
            record = records[example]
            record.queries, record.out_of_queries = target.queries, not target.queries_left
            follows_labels = attack.reads == "labels" or (attack.reads == "either" and target.gives_labels)
            has_looked = target.queries > 1 and follows_labels
            record.unguided = not (target.is_guided or is_blind or has_looked or isinstance(attack, Replay))
            record.findings = target.findings or None
            record.safe_edits, record.exhausted = target.proof
            searching.remove(target)
            searched += 1
            report()

    async def rule(example: Example) -> None:
        record, text = records[example], proposals[example]
        if len(text) != len(example.fields) or not all(isinstance(each, str) for each in text):
            raise TypeError(f"the attack must return {len(example.fields)} string(s), a Text or None")
        (ruling,) = await merged(referee.rule, [Claim(example, limits[example], text)])
        record.adversarial, record.words_changed = plain(text), limits[example].changes(text)
        success, record.similarity, record.note, record.predicted = ruling
        record.outcome = "success" if success else "failed"

    def phase(work: Callable[[Example], Any], chosen: Sequence[Example], width: int) -> None:
        started = ((example, work(example), sum(map(len, example.fields))) for example in chosen)
        for example, error in run_merged(started, width, CHARACTERS_IN_FLIGHT, report):
            if isinstance(error, NotApplicable):
                records[example].outcome, records[example].note = "not_applicable", str(error)
            elif error:
                records[example].outcome, records[example].note = "error", describe_error(error)

    def report() -> None:
        on_progress((searched + sum(target.progress for target in searching)) / len(examples))

    phase(screen, examples, IN_FLIGHT)
    purpose = (arena.seed, *(example.id for example in examples))
    seeds.seed_globals(*purpose)
    arena.victim.rng = seeds.generator(*purpose)
    correct = [example for example in examples if records[example].correct and not records[example].unjudged]
    # The longest start first, so that they are not left to finish alone in thin batches.
    correct.sort(key=lambda example: -limits[example].words)
    phase(search, correct, min(in_flight, attack.max_in_flight or in_flight))
    phase(rule, [example for example in examples if example in proposals], IN_FLIGHT)
    for record in records.values():
        if record.outcome != "failed":
            record.out_of_queries = record.unguided = False
    return list(records.values())
