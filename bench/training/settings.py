"""The settings that every defense in a grid trains with."""

from dataclasses import dataclass
from typing import Any

from ..registry.plugin import setting

CLEAN, LAST = "clean", "last"


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    epochs: int = setting(10, ge=1)
    batch_size: int = setting(32, ge=1)
    learning_rate: float = setting(2e-5, gt=0)
    head_learning_rate: float | None = setting(None, gt=0)  # for the head and added modules; None: the same
    weight_decay: float = setting(0.01, ge=0)
    warmup: float = setting(0.1, ge=0, lt=1)
    rows: int | None = setting(None, ge=1)  # None: the whole training set
    score_epochs: bool = False  # keep every epoch's weights, and give each a row
    keep_epoch: str = CLEAN  # the best by clean dev accuracy, the last, or the best under the attack named
    attacked_dev: int = setting(100, ge=1)  # the dev examples that such an attack runs on
    start_from: str | None = None  # a trained classifier, in place of the grid's model

    @property
    def choosing_attack(self) -> str | None:
        return None if self.keep_epoch in (CLEAN, LAST) else self.keep_epoch

    def stated(self) -> dict[str, Any]:
        """Without the choices that were not made."""
        unused = {
            "keep_epoch": self.keep_epoch == CLEAN,
            "attacked_dev": not self.choosing_attack,
            "start_from": not self.start_from,
        }
        return {key: value for key, value in vars(self).items() if not unused.get(key)}
