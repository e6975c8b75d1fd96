"""What the referee counts of edits that people judged, by their source and by the gate's threshold."""

import gzip
import json
from collections import Counter
from pathlib import Path
from typing import Any

from bench.engine.arena import Arena
from bench.example import Example
from bench.resources.bundle import Resources
from bench.threat.builtin.rewrite import Rewrite
from bench.threat.protocol import PROTOCOLS
from bench.threat.referee import Claim
from bench.victims.victim import Victim


def read_pairs(path: Path) -> list[dict[str, Any]]:
    """JSON Lines with `original`, `edited`, `keeps_label` and `source`."""
    with gzip.open(path, "rt", encoding="utf-8") as stream:
        return list(map(json.loads, stream))


def refusals(pairs: list[dict[str, Any]], resources: Resources, threat: Rewrite) -> list[str | None]:
    """Why the referee would refuse each edit if it fooled the victim."""
    victim = Victim.of_function(lambda texts: [[1, 0]] * len(texts), [("",)])
    arena = Arena(victim, PROTOCOLS["standard"], resources, threats={"rewrite": threat})
    examples = [Example(at, (pair["original"],), 1) for at, pair in enumerate(pairs)]
    claims = [
        Claim(example, arena.limits(example.fields), (pair["edited"],))
        for example, pair in zip(examples, pairs, strict=True)
    ]
    return [None if each.success else each.broken_limit or "unchanged" for each in arena.referee.rule(claims)]


def calibrate(path: Path, resources: Resources, thresholds: list[float]) -> list[dict[str, Any]]:
    pairs, rows = read_pairs(path), []
    for threshold in thresholds:
        counted, totals = Counter[str](), Counter[str]()
        for pair, why in zip(
            pairs, refusals(pairs, resources, Rewrite(min_entailment=threshold)), strict=True
        ):
            kind = "keep" if pair["keeps_label"] else "flip"
            groups = [f"all that {kind}", f"{pair['source']}, {kind}"]
            totals.update(groups)
            counted.update(groups * (why is None))
        shares = {
            f"{name} ({total})": f"{counted[name] / total:.1%}" for name, total in sorted(totals.items())
        }
        rows.append({"min_entailment": threshold} | shares)
    return rows
