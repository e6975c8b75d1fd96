"""The job that asks an NLI model whether successes contradict their originals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..example import Fields
from ..models.classifier import Classifier
from ..records.shards import JobResult, Precision, Verdict, read_records
from ..resources.bundle import Supply
from ..threat.goal import margins
from .base import Job, Upstream
from .workspace import Workspace

CLOSE_CALL = 0.5  # in logits


def contradicts(nli: Classifier, pairs: Sequence[Fields], contradiction: int, precision: str) -> np.ndarray:
    """Reads every pair in `precision`, and the close calls again in float32."""
    with nli.computing_in(precision):
        logits = nli.logits(pairs)
    is_clear = np.abs(margins(logits, np.full(len(pairs), contradiction))) > CLOSE_CALL
    if precision != "float32" and not is_clear.all():
        logits[~is_clear] = nli.logits([pairs[index] for index in np.flatnonzero(~is_clear).tolist()])
    return logits.argmax(1) == contradiction


@dataclass(frozen=True, eq=False, slots=True)
class MeaningJob(Job):
    """Checks the successes of the upstream "shard"."""

    kind: ClassVar[str] = "meaning"

    nli: Supply
    precision: Precision

    def identity(self, upstream: Upstream) -> Any:
        return [self.nli.identity(), upstream["shard"].digest, self.precision.training]

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> JobResult:
        records = read_records(workspace.fetch(upstream["shard"].file))
        found = [each for each in records if each.outcome == "success"]
        changed = [
            (record.example_id, pair)
            for record in found
            for pair in zip(record.example.fields, record.final, strict=True)
            if pair[0] != pair[1]
        ]
        refuted = set()
        if changed:
            ids, pairs = zip(*changed, strict=True)
            model, contradiction = workspace.resources({"nli": self.nli}, 0, self.precision).nli
            refuted = set(compress(ids, contradicts(model, pairs, contradiction, self.precision.training)))
        return JobResult.of([Verdict(record.example_id, record.example_id in refuted) for record in found])
