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
    """Any class but the true one, or else the class `target`."""

    score: str  # "margin" or "probability"
    target: int | None = None

    def is_reached(self, classes: Any, labels: Any) -> Any:
        """For one class and label, or for arrays of them."""
        return classes != labels if self.target is None else classes == self.target

    def nearness(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The score that a search follows. Higher is nearer."""
        if self.score == "margin":
            is_free = self.target is None
            return margins(logits, labels) if is_free else -margins(logits, np.full_like(labels, self.target))
        shares = torch.from_numpy(logits).softmax(1).numpy()
        return 1 - shares[np.arange(len(labels)), labels] if self.target is None else shares[:, self.target]

    def slope(self, logits: Tensor, labels: Tensor, soft: bool = False) -> Tensor:
        """The margin as a tensor, for gradients. That of 1 - p would vanish on a confident model.

        If `soft`, all the other classes count, and its softplus is the cross-entropy.
        """
        if self.target is not None:
            return -Goal(self.score).slope(logits, torch.full_like(labels, self.target), soft)
        others = logits.scatter(1, labels[:, None], -math.inf)
        return (others.logsumexp(1) if soft else others.amax(1)) - logits.gather(1, labels[:, None])[:, 0]
