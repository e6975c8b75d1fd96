"""What an attack must achieve, and how near a text is to it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor


def margins(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The best wrong logit less the right one."""
    is_label = np.arange(logits.shape[1]) == labels[:, None]
    return np.where(is_label, -np.inf, logits).max(1) - logits[is_label]


@dataclass(frozen=True)
class Goal:
    """Any class but the true one."""

    score: str  # "margin" or "probability"

    def is_reached(self, classes: Any, labels: Any) -> Any:
        """For one class and label, or for arrays of them."""
        return classes != labels

    def nearness(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The score that a search follows. Higher is nearer."""
        if self.score == "margin":
            return margins(logits, labels)
        return 1 - torch.from_numpy(logits).softmax(1).numpy()[np.arange(len(labels)), labels]

    def slope(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The margin as a tensor, for gradients. That of 1 - p would vanish on a confident model."""
        return logits.scatter(1, labels[:, None], -math.inf).amax(1) - logits.gather(1, labels[:, None])[:, 0]
