"""A filter's threshold, folded into its logits so that the highest is still the class that it gives."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import BenchError

TIE = 1e-5  # log-odds that are closer than this count as equal
LARGEST_GAP = 0.01  # between a calibrated threshold and the highest score that it lets pass


class Threshold(NamedTuple):
    """The class `label` is given exactly when its log-odds reach `cut`."""

    label: int
    cut: float

    def applied(self, logits: Tensor) -> Tensor:
        is_own = torch.arange(logits.shape[1], device=logits.device) == self.label
        others = logits.masked_fill(is_own, -math.inf)
        lead = log_odds(logits, self.label) - self.cut + TIE / 2
        return torch.where(is_own, lead[:, None], logits - others.amax(1, keepdim=True))


def log_odds(logits: Tensor, label: int) -> Tensor:
    is_own = torch.arange(logits.shape[1], device=logits.device) == label
    return logits[:, label] - logits.masked_fill(is_own, -math.inf).logsumexp(1)


def require_enough(rows: int, rate: float) -> None:
    if rows < (needed := math.ceil(round(1 / rate, 9))):
        raise BenchError(
            f"a false-positive rate of {rate:g} needs at least {needed:,} rows of other classes "
            f"to calibrate on, and the data has {rows:,}: add such rows, or give --threshold"
        )


def calibrated_cut(odds: np.ndarray, rate: float) -> float:
    """The lowest, within rounding, that at most this share of the scores reach."""
    require_enough(len(odds), rate)
    passing = float(np.sort(odds)[::-1][math.floor(round(rate * len(odds), 9))])
    above = odds[odds > passing + 4 * TIE]
    return passing + min(LARGEST_GAP, (float(above.min(initial=math.inf)) - passing) / 2)
