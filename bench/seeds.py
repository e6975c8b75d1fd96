"""Randomness that depends on what is being done, and never on when or where."""

import random

import numpy as np

from . import store


def derive(*purpose: int | str) -> int:
    return int(store.digest(purpose)[:8], 16)


def generator(*purpose: int | str) -> np.random.Generator:
    return np.random.default_rng(derive(*purpose))


def seed_globals(*purpose: int | str) -> None:
    """For code that takes no generator: dropout, initialisation and other people's libraries."""
    import torch

    seed = derive(*purpose)
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
