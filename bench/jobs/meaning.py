"""The job that asks an NLI model whether successes contradict their originals."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar

from ..records.shards import JobResult, Precision, Verdict, read_records
from ..resources.bundle import Supply
from .base import Job, Upstream
from .workspace import Workspace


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
            reader = workspace.resources({"nli": self.nli}, 0, self.precision).nli
            refuted = set(compress(ids, reader.is_likeliest(pairs)))
        return JobResult.of([Verdict(record.example_id, record.example_id in refuted) for record in found])
