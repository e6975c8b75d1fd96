"""A causal language model, for the fluency of a text."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from .loading import load_trained
from .network import Network
from .tokens import Batch, Encoded


class CausalLM(Network):
    @classmethod
    def load(cls, folder: Path, max_length: int, device: str) -> CausalLM:
        return cls(
            load_trained("AutoModelForCausalLM", folder, "language model"), folder, max_length, device
        ).freeze()

    def forward(self, batch: Batch) -> Tensor:
        """The logits for each token but the first of each text, as [tokens, vocabulary], text after text."""
        return self._read(batch, self.embed(batch))[1]

    def output_table(self) -> Tensor:
        """The weights of the vocabulary layer, with any bias as a last column."""
        head = self.hf.get_output_embeddings()
        return head.weight if head.bias is None else torch.cat([head.weight, head.bias[:, None]], dim=1)

    def soft_cross_entropy(self, batch: Batch, inputs: Tensor, targets: Tensor) -> Tensor:
        """Each text's mean, for tokens that are mixtures: of `word_table` as inputs, and of `output_table`.

        A mixture's expected logit is that of its mixed row, so no [tokens, vocabulary] target is formed.
        """
        states, logits = self._read(batch, inputs)
        predicted = batch.mask[:, 1:]
        states = F.pad(states.float(), (0, targets.shape[-1] - states.shape[-1]), value=1)
        losses = logits.logsumexp(-1) - (states * targets[:, 1:][predicted]).sum(-1)
        totals = losses.new_zeros(predicted.shape).masked_scatter(predicted, losses).sum(1)
        return totals / predicted.sum(1).clamp_min(1)

    def _read(self, batch: Batch, words: Tensor) -> tuple[Tensor, Tensor]:
        """The vocabulary layer's input and output. It is most of the work, so it is given no padding."""
        predicts, states = F.pad(batch.mask[:, 1:], (0, 1)), []

        def without_padding(_: object, inputs: tuple[Tensor, ...]) -> Tensor:
            states.append(inputs[0][predicts])
            return states[0]

        with self.autocast(), self.hf.get_output_embeddings().register_forward_pre_hook(without_padding):
            logits = self.hf(inputs_embeds=words, use_cache=False).logits.float()
        return states[0], logits

    def surprisals(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self(batch), batch.ids[:, 1:][batch.mask[:, 1:]], reduction="none")

    def perplexity(self, rows: Sequence[Encoded]) -> float:
        total = sum(float(values.sum()) for _, values in self.batcher.run(self.surprisals, rows))
        return float(Tensor([total / max(1, sum(len(row.ids) - 1 for row in rows))]).exp())
