"""Checking the records that say an example is safe up to some number of edits."""

from collections.abc import Iterator
from itertools import batched, combinations, product

from .. import seeds
from ..engine.arena import Arena
from ..example import Fields
from ..records.manifest import StoredRow
from ..records.shards import Record
from ..threat.limits import ThreatLimits
from .stored import StoredRun

REPROVED = 5  # examples in each cell
TEXTS_AT_ONCE = 512


def check_proofs(run: StoredRun, row: StoredRow, attack: str, arena: Arena) -> tuple[int, list[str]]:
    """How many proofs were made again, and the problems with any."""
    proved = [record for record in run.records(row, attack) if record.safe_edits]
    if not proved:
        return 0, []
    flips: dict[int, list[tuple[str, Fields]]] = {}
    for other in row.cells:
        for record in (each for each in run.records(row, other) if each.outcome == "success"):
            flips.setdefault(record.example_id, []).append((other, record.final))
    sample = set(
        seeds.generator("verify", row.seed, row.defense).permutation(len(proved))[:REPROVED].tolist()
    )
    problems = []
    for at, record in enumerate(proved):
        limits = arena.limits(record.example.fields, threat=run.manifest.attacks[attack].threat)
        assert isinstance(limits, ThreatLimits)
        claim = f"example {record.example_id} is recorded as safe to {record.safe_edits} edits"
        for other, text in flips.get(record.example_id, []):
            if not limits.broken_by(text) and (record.exhausted or limits.changes(text) <= record.safe_edits):
                problems.append(f"{claim}, but {other} fools the model with {limits.changes(text)}")
        if at in sample and not _holds(arena, record, limits):
            problems.append(f"{claim}, but it is not")
    return len(sample), problems


def _holds(arena: Arena, record: Record, limits: ThreatLimits) -> bool:
    """By brute force, in float32 and with none of the search's code."""
    depth = int(min(limits.max_changes, len(limits.replacements)))
    if arena.victim.is_random or (record.exhausted and record.safe_edits < depth):
        return False
    cases = ((record.example, text) for text in _texts(limits, min(depth, record.safe_edits)))
    return not any(any(arena.referee.are_fooled(some)) for some in batched(cases, TEXTS_AT_ONCE))


def _texts(limits: ThreatLimits, most_edits: int) -> Iterator[Fields]:
    for size in range(1, most_edits + 1):
        for indices in combinations(limits.replacements, size):
            for words in product(*(limits.replacements[index] for index in indices)):
                text = limits.text
                for index, word in zip(indices, words, strict=True):
                    text = text.replace(index, word)
                yield text.fields
