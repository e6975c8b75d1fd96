"""The sentence encoder, for similarity between texts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from .loading import load_body
from .network import Network
from .tokens import Batch, Encoded


class SentenceEncoder(Network):
    """The mean of the last layer's states, at unit length."""

    def __init__(self, folder: Path, max_length: int, device: str, precision: str = "float32") -> None:
        super().__init__(load_body("AutoModel", folder), folder, max_length, device)
        self.freeze().precision = precision

    def vectors(self, rows: Sequence[Encoded]) -> np.ndarray:
        return self.batcher.map(self._pool, rows).numpy()

    def exact_vectors(self, rows: Sequence[Encoded]) -> np.ndarray:
        with self.computing_in("float32"):
            return self.vectors(rows)

    def _pool(self, batch: Batch) -> Tensor:
        return F.normalize((self.states(batch) * batch.mask[..., None]).sum(1), dim=-1)
