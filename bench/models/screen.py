"""Scoring in low precision without changing an answer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .network import Network


def screened(
    model: Network,
    precision: str,
    score: Callable[[Sequence[Any]], np.ndarray],
    items: Sequence[Any],
    is_close: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """The logits of `score` in `precision`, and in float32 for the rows that `is_close` picks."""
    with model.computing_in(precision):
        logits = score(items)
    if precision != "float32":
        with np.errstate(invalid="ignore"):  # some models overflow in float16
            again = np.flatnonzero(is_close(logits) | ~np.isfinite(logits).all(1)).tolist()
        if again:
            with model.computing_in("float32"):
                logits[again] = score([items[index] for index in again])
    return logits
