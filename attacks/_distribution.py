"""GBDA's distribution over the token sequences of one example."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(eq=False)
class Distribution:
    """An independent choice of token at each free position. The others keep their own."""

    ids: Tensor  # the original's tokens
    segments: Tensor
    label: int
    free: Tensor  # positions
    support: Tensor | None  # [free, options]: the tokens on offer, or None for the whole vocabulary
    logits: Tensor  # [free, options]
    reference: Tensor  # the original's unit-length states, for the similarity loss
    weights: Tensor  # each token's share of the idf, and 0 for special tokens
    content: Tensor  # the positions of all but special tokens. A mask would make a GPU wait
    generator: torch.Generator
    optimizer: torch.optim.Optimizer

    def noisy_logits(self, count: int) -> Tensor:
        """The logits plus Gumbel noise, as [count, free, options]."""
        uniform = torch.rand(count, *self.logits.shape, generator=self.generator, device=self.logits.device)
        return self.logits - uniform.clamp_min_(1e-20).log_().neg_().log_()

    def hard_samples(self, count: int) -> list[list[int]]:
        """The tokens at the free positions."""
        with torch.no_grad():
            choices = torch.cat([self.noisy_logits(1).argmax(-1) for _ in range(count)])
        return (choices if self.support is None else self.support.gather(1, choices.T).T).tolist()

    def embedded(self, soft: Tensor, table: Tensor) -> Tensor:
        """Soft samples as mixtures of a table's rows, as [count, tokens, width]."""
        soft = soft.to(table.dtype)
        mixed = (
            soft @ table
            if self.support is None
            else (soft.transpose(0, 1) @ table[self.support]).transpose(0, 1)
        )
        return table[self.ids].expand(len(soft), -1, -1).index_copy(1, self.free, mixed).float()

    def similarity(self, states: Tensor) -> Tensor:
        """The idf-weighted BERTScore recall of each sample, given its unit-length states."""
        cosines = self.reference @ states.index_select(1, self.content).transpose(1, 2)
        return cosines.amax(2) @ self.weights
