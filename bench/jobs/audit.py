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
    raw_sign: int = 0  # if its score is no probability: 1 if a high score means the goal's class, else -1

    def identity(self, upstream: Upstream) -> Any:
        calibration = [self.cut, self.false_positive_rate, self.others, self.raw_sign]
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
            check = self._check_labels if self.victim.task.goal_label is None else self._check_direction
            check(np.array([examples[index].label for index in kept]), logits)
        findings = audit(victim, Goal(self.protocol.score), examples[:AUDITED_EXAMPLES])
        findings.gives_labels, findings.cut = victim.gives_labels, self.cut
        if self.others:
            self._calibrate(victim, findings)
        if findings.cut is not None:
            findings.threshold = (
                self.raw_sign * findings.cut
                if self.raw_sign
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

    def _check_direction(self, labels: np.ndarray, logits: np.ndarray) -> None:
        """By the order of the scores alone, since a filter's threshold may lie anywhere."""
        from scipy.stats import mannwhitneyu

        task, order = self.victim.task, self.victim.class_order
        label = task.goal_label
        assert label is not None
        odds = log_odds(torch.from_numpy(logits), label).numpy()
        own, others = odds[labels == label], odds[labels != label]
        if len(own) and len(others):
            test = mannwhitneyu(own, others, alternative="less")
            if test.pvalue < 0.02 and test.statistic < (0.5 - CLEAR_GAIN) * len(own) * len(others):
                pairs = ",".join(f"{name}={at}" for name, at in zip(task.labels, order[::-1], strict=False))
                advice = f"--label-map '{pairs}'" if len(order) == 2 else "another --label-map"
                raise FatalError(
                    f"the rows of {task.labels[label]} score lower than the others: run again with {advice}"
                )

    def _check_labels(self, labels: np.ndarray, logits: np.ndarray) -> None:
        """Stops the run if pairing the classes anew would clearly raise accuracy."""
        from scipy.optimize import linear_sum_assignment
        from scipy.stats import binom

        task, predicted = self.victim.task, logits.argmax(1)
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
