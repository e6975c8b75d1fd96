"""The job that measures a victim before any attack: its threshold, and reasons to doubt its scores."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from .. import seeds, store
from ..engine.masking import audit
from ..errors import FatalError
from ..example import Fields
from ..records.shards import Audit, JobResult
from ..scoring import score_what_can_be
from ..threat.goal import Goal
from ..threat.protocol import Protocol
from ..victims.threshold import calibrated_cut, log_odds
from ..victims.victim import Victim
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
    cut: float | None = None  # a threshold that the user gave, as log-odds
    false_positive_rate: float | None = None
    others: tuple[Fields, ...] = ()  # under evasion, texts of the other classes
    is_raw: bool = False  # whether its score is no probability

    def identity(self, upstream: Upstream) -> Any:
        calibration = [self.cut, self.false_positive_rate, self.others, self.is_raw]
        return [
            self.victim.identity(upstream.get("model")),
            self.protocol.score,
            self.check_labels,
            calibration,
        ]

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> JobResult:
        victim, examples = self.victim.load(workspace, upstream.get("model")), self.victim.task.reference
        if self.check_labels:
            kept, logits = score_what_can_be(victim.logits, [example.fields for example in examples])
            self._check_labels(np.array([examples[index].label for index in kept]), logits)
        findings = audit(victim, Goal(self.protocol.score), examples[:AUDITED_EXAMPLES])
        findings.gives_labels, findings.cut = victim.gives_labels, self.cut
        if self.others:
            self._calibrate(victim, findings)
        if findings.cut is not None:
            findings.threshold = (
                findings.cut
                if self.is_raw
                else torch.tensor(findings.cut, dtype=torch.float64).sigmoid().item()
            )
        return JobResult(store.digest(vars(findings)), audit=findings)

    def _calibrate(self, victim: Victim, findings: Audit) -> None:
        task, rng = self.victim.task, seeds.generator("calibration")
        assert task.evade is not None
        seeds.seed_globals("calibration")
        logits = torch.from_numpy(score_what_can_be(lambda texts: victim.logits(texts, rng), self.others)[1])
        if self.false_positive_rate:
            findings.cut = calibrated_cut(log_odds(logits, task.evade).numpy(), self.false_positive_rate)
        threshold = task.threshold(findings.cut)
        classes = (threshold.applied(logits) if threshold else logits).argmax(1)
        findings.false_positives, findings.other_rows = int((classes == task.evade).sum()), len(classes)

    def _check_labels(self, labels: np.ndarray, logits: np.ndarray) -> None:
        """Stops the run if pairing the classes anew would clearly raise accuracy."""
        from scipy.optimize import linear_sum_assignment
        from scipy.stats import binom

        task, predicted = self.victim.task, logits.argmax(1)
        if task.evade is not None and not (np.ptp(labels) and np.ptp(predicted)):
            return  # a filter that misses most texts, or still lacks its threshold, would look the same
        confusion = np.zeros((len(task.labels), logits.shape[1]), int)
        np.add.at(confusion, (labels, predicted), 1)
        ours, theirs = linear_sum_assignment(confusion[:, : len(self.victim.class_order)], maximize=True)
        before, after = predicted == labels, predicted == theirs[labels]
        gained, changed = (after & ~before).sum(), (after != before).sum()
        if after.mean() > before.mean() + CLEAR_GAIN and binom.sf(gained - 1, changed, 0.5) < 0.02:
            names, order = task.labels, self.victim.class_order
            pairs = ",".join(f"{names[own]}={order[their]}" for own, their in zip(ours, theirs, strict=True))
            raise FatalError(
                f"clean accuracy is {before.mean():.0%}, but it would be {after.mean():.0%} with the labels "
                f"paired differently: run again with --label-map '{pairs}'"
            )
