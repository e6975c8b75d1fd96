"""The job that asks an NLI model whether successes contradict their originals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..assets import Asset
from ..engine.victim import margins
from ..errors import BenchError
from ..example import Fields, as_fields
from ..models.classifier import Classifier
from .attacking import records_of
from .base import ATTACK_VERSION, Job, Upstream, with_digest
from .workspace import Workspace

NLI_TOKENS = 512
CLOSE_CALL = 0.5  # in logits


def contradiction_class(name: str, config: dict[str, Any]) -> int:
    for index, label in config.get("id2label", {}).items():
        if str(label).lower().startswith("contradict"):
            return int(index)
    raise BenchError(f"{name} cannot check meaning: none of its classes is named contradiction")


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

    nli: Asset
    contradiction: int
    precision: str

    def identity(self, upstream: Upstream) -> Any:
        return [self.kind, ATTACK_VERSION, self.nli.digest, upstream["shard"].digest, self.precision]

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> dict[str, Any]:
        def load() -> Classifier:
            folder = workspace.fetch(self.nli)
            return Classifier.from_checkpoint(folder, NLI_TOKENS, workspace.device).freeze()

        found = [
            each for each in records_of(workspace, upstream["shard"].file) if each["outcome"] == "success"
        ]
        verdicts = {record["example_id"]: False for record in found}
        changed = [
            (record["example_id"], pair)
            for record in found
            for pair in zip(as_fields(record["original"]), as_fields(record["adversarial"]), strict=True)
            if pair[0] != pair[1]
        ]
        if changed:
            ids, pairs = zip(*changed, strict=True)
            nli = workspace.keep(("nli", self.nli.digest), load)
            for index in np.flatnonzero(contradicts(nli, pairs, self.contradiction, self.precision)):
                verdicts[ids[index]] = True
        return with_digest([{"example_id": id, "contradicts": verdict} for id, verdict in verdicts.items()])
