"""Principal directions of features, and the projection onto them."""

import torch
from torch import Tensor, nn


def principal_directions(features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, and the singular values and right singular vectors (as rows) of the centred features."""
    mean = features.double().mean(0)
    centred = features.double() - mean
    variances, vectors = torch.linalg.eigh(centred.T @ centred)
    return mean.float(), variances.flip(0).clamp_min(0).sqrt().float(), vectors.T.flip(0).float()


def projection(mean: Tensor, directions: Tensor) -> nn.Linear:
    """The layer that maps h to mean + VVᵀ(h - mean), where the rows of `directions` are Vᵀ."""
    layer = nn.Linear(len(mean), len(mean))
    layer.weight.data = directions.T @ directions
    layer.bias.data = mean - layer.weight.data @ mean
    return layer
