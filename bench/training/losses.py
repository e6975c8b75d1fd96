"""The loss of a training step, which the step itself does not report."""

import math
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from ..models.tokens import Batch


class MeteredStep:
    """Adds up the single numbers on which a step calls `backward()`."""

    def __init__(self, step: Callable[[Any, Batch], None], device: torch.device) -> None:
        self._step = step
        self._total = torch.zeros((), device=device)  # changed in place, so that a replayed step adds to it

    def __call__(self, model: Any, batch: Batch) -> None:
        losses: list[Tensor] = []
        backward = Tensor.backward

        def noting(tensor: Tensor, *arguments: Any, **options: Any) -> None:
            # Under a torch function mode, one call arrives here twice.
            if tensor.numel() == 1 and not (losses and losses[-1] is tensor):
                losses.append(tensor)
            backward(tensor, *arguments, **options)

        with mock.patch.object(Tensor, "backward", noting):
            self._step(model, batch)
        for loss in losses:
            self._total.add_(loss.detach().sum().to(self._total.device))

    def take_mean(self, steps: int) -> float | None:
        """Over the steps since the last call. None if they had no loss."""
        mean = self._total.item() / steps
        self._total.zero_()
        return float(f"{mean:.4g}") if mean and math.isfinite(mean) else None
