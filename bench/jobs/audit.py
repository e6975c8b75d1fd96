"""The job that looks for reasons to doubt a victim's scores or its labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .. import store
from ..engine.masking import audit
from ..errors import FatalError
from ..records.shards import JobResult
from ..scoring import score_what_can_be
from ..threat.goal import Goal
from ..threat.protocol import Protocol
from .base import Job, Upstream
from .victims import VictimSpec
from .workspace import Workspace

AUDITED_EXAMPLES = 64
CLEAR_GAIN = 0.15  # in accuracy


@dataclass(frozen=True, eq=False)
class AuditJob(Job):
    kind: ClassVar[str] = "audit"

    victim: VictimSpec
    protocol: Protocol
    check_labels: bool = False

    def identity(self, upstream: Upstream) -> Any:
        return [self.victim.identity(upstream.get("model")), self.protocol.score, self.check_labels]

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> JobResult:
        victim, examples = self.victim.load(workspace, upstream.get("model")), self.victim.task.reference
        if self.check_labels:
            kept, logits = score_what_can_be(victim.logits, [example.fields for example in examples])
            self._check_labels(np.array([examples[index].label for index in kept]), logits)
        findings = audit(victim, Goal(self.protocol.score), examples[:AUDITED_EXAMPLES])
        return JobResult(store.digest(vars(findings)), audit=findings)

    def _check_labels(self, labels: np.ndarray, logits: np.ndarray) -> None:
        """Stops the run if pairing the classes anew would clearly raise accuracy."""
        from scipy.optimize import linear_sum_assignment
        from scipy.stats import binom

        task, predicted = self.victim.task, logits.argmax(1)
        confusion = np.zeros((len(task.labels), logits.shape[1]), int)
        np.add.at(confusion, (labels, predicted), 1)
        ours, theirs = linear_sum_assignment(confusion, maximize=True)
        before, after = predicted == labels, predicted == theirs[labels]
        gained, changed = (after & ~before).sum(), (after != before).sum()
        if after.mean() > before.mean() + CLEAR_GAIN and binom.sf(gained - 1, changed, 0.5) < 0.02:
            names, order = task.labels, self.victim.class_order
            pairs = ",".join(f"{names[own]}={order[their]}" for own, their in zip(ours, theirs, strict=True))
            raise FatalError(
                f"clean accuracy is {before.mean():.0%}, but it would be {after.mean():.0%} with the labels "
                f"paired differently: run again with --label-map '{pairs}'"
            )
