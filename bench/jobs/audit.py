"""The job that looks for reasons to doubt a victim's scores or its labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .. import store
from ..engine.audit import audit
from ..errors import FatalError
from ..protocols import Protocol
from .base import ATTACK_VERSION, Job, Upstream
from .victims import VictimSpec
from .workspace import Workspace

AUDITED_EXAMPLES = 64
NEAR_CHANCE = 0.15  # above 1 / classes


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
