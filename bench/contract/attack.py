"""What every attack must do."""

import dataclasses
import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..engine.shard import attack_examples
from ..example import Example, Fields, as_fields
from ..jobs.attacking import AttackJob
from ..jobs.workspace import Workspace
from ..records.shards import Record
from ..threat.protocol import PROTOCOLS, Protocol
from ..victims.victim import Victim
from .tiny import completed, require, tiny_grid

SENTENCE = "The  Film\twas (really) WONDERFUL, and the café's food: delicious!! "
ODD_TEXTS = [
    "",
    "wonderful",
    "?! ... --",
    "Crème brûlée, très décevante à Zürich.",
    "这部电影非常好看，我很喜欢。",
    "A lovely 🙂 film 👍🏽",
    "A " + "pneumonoultramicroscopicsilicovolcanocon" + " story",
    "A good [SEP] film with a [MASK] ending",
]
LONG_TEXT = " ".join(["The plot was dull, but the lovely music kept me going."] * 182)  # 2,002 words
BUDGETS = (1, 5, 100)


def check_attack(name: str, grid: Path, out: Path) -> Iterator[str]:
    plan = completed(tiny_grid(grid, attacks=[name]), out)
    yield "it runs in a grid"
    node = next(node for node in plan.nodes if isinstance(node.job, AttackJob))
    job: Any = node.job

    def attacked(texts: Sequence[Fields], protocol: Protocol, frail: bool = False) -> list[Record]:
        arena = dataclasses.replace(job.arena(Workspace(), node.upstream), protocol=protocol)
        if frail:
            arena.victim = _fooled_by_any_edit(arena.victim, texts[0])
        if len(texts[0]) == 2:
            arena = dataclasses.replace(arena, columns=("premise", "hypothesis"), editable=1)
        labels = arena.victim.logits(texts).argmax(1).tolist()  # so that none is skipped
        examples = [Example(at, *each) for at, each in enumerate(zip(texts, labels, strict=True))]
        records = attack_examples(arena, job.attack, examples)
        for record in records:
            require(record.outcome != "error", f"on {str(record.original)[:50]!r}: {record.note}")
            require(not record.note or record.outcome != "failed", f"the referee found that {record.note}")
        return records

    standard = PROTOCOLS["standard"]
    for protocol in PROTOCOLS.values():
        attacked([(text,) for text in ODD_TEXTS], protocol)
        attacked([("", ""), (SENTENCE, SENTENCE)], protocol)
    attacked([(LONG_TEXT,)], standard)
    yield "empty, odd and very long texts get an outcome, within the limits"

    sentences = [(SENTENCE,), *(example.fields for example in job.shard.examples[:4])]
    first = attacked(sentences, standard)
    for record in first:
        (edited,) = as_fields(record.adversarial or record.original)
        require(_is_spliced(str(record.original), edited), "it changed the case or spacing of other words")
    for record in attacked([(SENTENCE, text) for (text,) in sentences], standard):
        require(not record.adversarial or record.adversarial[0] == SENTENCE, "it changed a protected text")
    yield "untouched characters and a pair's protected text come back as they were"

    tries = (attacked([each.fields], PROTOCOLS["literature"], frail=True)[0] for each in job.shard.examples)
    fooled = any(record.outcome == "success" for record in tries)
    require(fooled, "it never fools a victim that any edit would fool: return the edited text")
    yield "it fools a victim that any edit would fool"

    for budget in BUDGETS:
        records = attacked(sentences, dataclasses.replace(standard, max_queries=budget))
        require(all(record.queries <= budget for record in records), f"it overspent a budget of {budget}")
    yield "it keeps to its query budget"

    require(attacked(sentences, standard) == first, "a second run gave other results: draw from target.rng")
    yield "it gives the same results twice"


def _fooled_by_any_edit(victim: Victim, original: Fields) -> Victim:
    clean = victim.logits([original])[0]
    return Victim(
        lambda texts, _: [clean if text == original else -clean for text in texts], [original], victim.model
    )


def _is_spliced(original: str, edited: str) -> bool:
    old, new = (re.findall(r"\w+|\W", text) for text in (original, edited))
    blocks = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    differing = [("".join(old[a:b]), "".join(new[c:d])) for kind, a, b, c, d in blocks if kind != "equal"]
    return not any(before.lower().split() == after.lower().split() for before, after in differing)
