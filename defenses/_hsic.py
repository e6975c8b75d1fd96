"""The unbiased Hilbert-Schmidt independence criterion (Song et al. 2012)."""

import torch
from torch import Tensor

MIN_ROWS = 4


def _gram(rows: Tensor, bandwidth: float | None) -> Tensor:
    distances = (rows[:, None] - rows).square().sum(-1)
    off_diagonal = ~torch.eye(len(rows), dtype=torch.bool, device=rows.device)
    # Past the diagonal's zeros. Selecting by a mask would make a GPU wait, which no graph can replay.
    ordered = distances.detach().flatten().sort().values[len(rows) :]
    middle = len(ordered) // 2
    scale = bandwidth or ordered[middle - 1].lerp(ordered[middle], 0.5).clamp_min(1e-8)
    return (-distances / scale).exp() * off_diagonal


def hsic(first: Tensor, second: Tensor, bandwidth: float | None = None) -> Tensor:
    """With the kernel exp(-d²/bandwidth). The default bandwidth is each side's median squared distance."""
    n = len(first)
    left, right = _gram(first, bandwidth), _gram(second, bandwidth)
    paired = (left * right).sum()
    overall = left.sum() * right.sum() / ((n - 1) * (n - 2))
    crossed = 2 * left.sum(1) @ right.sum(1) / (n - 2)
    return (paired + overall - crossed) / (n * (n - 3))
