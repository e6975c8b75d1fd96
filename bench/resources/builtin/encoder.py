"""The sentence encoder, for similarity between texts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from ...models.loading import load_body
from ...models.network import Network
from ...models.tokens import Batch, Encoded
from ..resource import ModelResource, Site, register_resource

ENCODER_TOKENS = 256  # what sentence-transformers reads; more if the victim does


@register_resource("encoder")
class Encoder(ModelResource):
    """The sentence encoder, which every run needs for the referee."""

    source: str = "sentence-transformers/all-MiniLM-L6-v2"

    def load(self, site: Site) -> SentenceEncoder:
        tokens = max(ENCODER_TOKENS, site.max_length)
        return SentenceEncoder(site.path, tokens, site.device, site.precision.search)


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
