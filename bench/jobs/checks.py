"""Jobs that look for reasons to doubt a result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .. import store
from ..assets import Asset
from ..engine.audit import audit
from ..errors import BenchError, FatalError
from ..example import as_fields
from ..models.classifier import Classifier
from ..protocols import Protocol
from .attacking import successes
from .base import ATTACK_VERSION, Job, Upstream, with_digest
from .victims import VictimSpec
from .workspace import Workspace

AUDITED_EXAMPLES = 64
NEAR_CHANCE = 0.15  # above 1 / classes
NLI_TOKENS = 512


@dataclass(frozen=True, eq=False)
class AuditJob(Job):
    kind: ClassVar[str] = "audit"

    victim: VictimSpec
    protocol: Protocol
    check_labels: bool = False

    def identity(self, upstream: Upstream) -> Any:
        return [
            self.kind,
            ATTACK_VERSION,
            self.victim.identity(upstream.get("model")),
            self.protocol.score,
            self.check_labels,
        ]

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> dict[str, Any]:
        victim, examples = self.victim.load(workspace, upstream.get("model")), self.victim.task.reference
        if self.check_labels:
            self._check_labels(victim.logits([example.fields for example in examples]))
        findings = audit(victim, self.protocol, examples[:AUDITED_EXAMPLES])
        return {"digest": store.digest(findings), "audit": findings}

    def _check_labels(self, logits: np.ndarray) -> None:
        """Stops the run if accuracy is near chance, and pairing the classes anew would clearly fix it."""
        task = self.victim.task
        confusion = np.zeros((len(task.labels), logits.shape[1]), int)
        np.add.at(confusion, ([example.label for example in task.reference], logits.argmax(1)), 1)
        total, chance = confusion.sum(), 1 / logits.shape[1]
        accuracy = confusion.trace() / total
        if accuracy > chance + NEAR_CHANCE:
            return
        from scipy.optimize import linear_sum_assignment
        from scipy.stats import binom

        ours, theirs = linear_sum_assignment(confusion, maximize=True)
        fixed = confusion[ours, theirs].sum()
        if fixed / total > accuracy + NEAR_CHANCE and binom.sf(fixed - 1, total, chance) < 0.02:
            order = self.victim.class_order
            pairs = ",".join(
                f"{task.labels[own]}={order[their]}" for own, their in zip(ours, theirs, strict=True)
            )
            raise FatalError(
                f"clean accuracy is {accuracy:.0%}, but it would be {fixed / total:.0%} with the labels "
                f"paired differently: run again with --label-map '{pairs}'"
            )


def contradiction_class(name: str, config: dict[str, Any]) -> int:
    for index, label in config.get("id2label", {}).items():
        if str(label).lower().startswith("contradict"):
            return int(index)
    raise BenchError(f"{name} cannot check meaning: none of its classes is named contradiction")


@dataclass(frozen=True, eq=False, slots=True)
class MeaningJob(Job):
    """Asks an NLI model whether each success of the upstream "shard" contradicts its original."""

    kind: ClassVar[str] = "meaning"

    nli: Asset
    contradiction: int

    def identity(self, upstream: Upstream) -> Any:
        return [self.kind, ATTACK_VERSION, self.nli.digest, upstream["shard"].digest]

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> dict[str, Any]:
        def load() -> Classifier:
            return Classifier.from_checkpoint(
                workspace.fetch(self.nli), NLI_TOKENS, workspace.device
            ).freeze()

        found = successes(workspace, upstream["shard"].file)
        changed = [
            (record["example_id"], pair)
            for record in found
            for pair in zip(as_fields(record["original"]), as_fields(record["adversarial"]), strict=True)
            if pair[0] != pair[1]
        ]
        contradicting = set()
        if changed:
            classes = (
                workspace.keep(("nli", self.nli.digest), load).logits([pair for _, pair in changed]).argmax(1)
            )
            contradicting = {
                id for (id, _), verdict in zip(changed, classes, strict=True) if verdict == self.contradiction
            }
        return with_digest(
            [
                {"example_id": each["example_id"], "contradicts": each["example_id"] in contradicting}
                for each in found
            ]
        )
