"""The settings that every defense in a grid trains with."""

from dataclasses import dataclass

from ..registry.plugin import setting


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
