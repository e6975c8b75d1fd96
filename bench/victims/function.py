"""A function, or a pipeline of transformers or scikit-learn, in this process."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..assets import Asset
from ..errors import BenchError
from .source import FORMS, Answering, BlackBox

PIPELINE_BATCH = 32


@dataclass(eq=False)
class Function(BlackBox):
    stays_here: ClassVar[bool] = True  # it may hold anything

    answering: Answering

    def open(self, fetch: Callable[[Asset], Path], device: str, max_length: int) -> Answering:
        return self.answering


def as_function(victim: Any) -> Answering:
    if getattr(victim, "task", None) in ("text-classification", "sentiment-analysis"):
        return lambda texts: victim(
            list(map(hub_input, texts)), top_k=None, truncation=True, batch_size=PIPELINE_BATCH
        )
    if hasattr(victim, "predict") and hasattr(victim, "get_params") and not isinstance(victim, type):
        return _estimator(victim)
    if not callable(victim) or isinstance(victim, type) or hasattr(victim, "task"):
        raise BenchError(f"cannot attack a {type(victim).__name__}. {FORMS}")
    return victim


def hub_input(text: str | list[str]) -> Any:
    return text if isinstance(text, str) else dict(zip(("text", "text_pair"), text, strict=True))


def _estimator(estimator: Any) -> Answering:
    """Through the most telling method that it has."""

    def answer(texts: list[Any]) -> Any:
        if hasattr(estimator, "predict_proba"):
            scores = estimator.predict_proba(texts)
        elif hasattr(estimator, "decision_function"):
            scores = estimator.decision_function(texts)
            scores = np.column_stack([-scores / 2, scores / 2]) if scores.ndim == 1 else scores
        else:
            return estimator.predict(texts)
        return [dict(zip(estimator.classes_.tolist(), row, strict=True)) for row in scores.tolist()]

    return answer
