"""The victim and the rules that the examples of a shard share."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from ..example import Example, Fields
from ..models.classifier import Classifier
from ..models.tokens import Encoded
from ..records.shards import REWRITE
from ..resources.bundle import Resources
from ..threat.goal import Goal
from ..threat.limits import Limits, ThreatLimits
from ..threat.model import THREATS, ThreatModel
from ..threat.protocol import Protocol
from ..threat.referee import Referee
from ..threat.withheld import whole
from ..victims.victim import Victim


@dataclass(eq=False)
class Arena:
    victim: Victim
    protocol: Protocol
    resources: Resources
    columns: tuple[str, ...] = ("text",)
    editable: int = 0  # the column that the dataset opens to attack
    seed: int = 0
    threats: dict[str, ThreatModel] = field(default_factory=dict)  # any other has its default settings
    aim: int | None = None  # the class that an attack must reach, if not just any wrong one
    surrogate: Classifier | None = None
    shared: dict[Hashable, Any] = field(default_factory=dict)
    bypassed: bool = False  # whether an attack took the model from under an inference-time defense

    @property
    def goal(self) -> Goal:
        return Goal(self.protocol.score, self.aim)

    @property
    def referee(self) -> Referee:
        return Referee(self.victim, self.goal, self.resources, self.seed)

    def limits(self, original: Fields, frozen_column: str | None = None, threat: str = REWRITE) -> Limits:
        editable = tuple(range(len(original)))
        if self.protocol.one_field:
            editable = (self.editable,)
        elif self.columns == ("premise", "hypothesis"):
            editable = tuple(index for index in editable if self.columns[index] != frozen_column)
        if not self.protocol.applies(threat):
            return Limits(self.protocol, original, editable)
        model, read = self.threats.get(threat) or THREATS.get(whole(threat))(), self.victim.tokens_read
        return ThreatLimits(self.protocol, original, editable, model, self.resources, read, threat)

    def keep_meaning(self, doubts: list[tuple[Fields, float]]) -> list[bool]:
        return self.referee.keep_meaning(doubts)

    def are_fooled(self, cases: list[tuple[Example, Fields]]) -> list[bool]:
        return self.referee.are_fooled(cases)

    def score(self, items: list[tuple[Hashable, int]]) -> Iterable[tuple[float, bool, np.ndarray]]:
        """For each input and label, the nearness, whether it is a flip, and the logits."""
        inputs, labels = [item[0] for item in items], np.array([item[1] for item in items])
        logits, flipped = self.victim.search(inputs, lambda classes: self.goal.is_reached(classes, labels))
        return zip(self.goal.nearness(logits, labels).tolist(), flipped.tolist(), logits, strict=True)

    def gradients(self, items: list[tuple[Encoded, int]]) -> list[np.ndarray]:
        """For each text and label, the margin's gradient at each token."""
        model = self.surrogate or self.victim.model
        assert model is not None
        return model.word_gradients(items, self.margins)

    def margins(self, logits: Tensor, labels: Tensor, soft: bool = False) -> Tensor:
        threshold = None if self.surrogate else self.victim.threshold
        return self.goal.slope(threshold.applied(logits) if threshold else logits, labels, soft)
