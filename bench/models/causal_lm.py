"""A causal language model, for the fluency of a text."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor
from torch.nn import functional as F

from .network import Network, load_pretrained
from .tokens import Batch, Encoded


class CausalLM(Network):
    @classmethod
    def load(cls, folder: Path, max_length: int, device: str) -> "CausalLM":
        return cls(load_pretrained("AutoModelForCausalLM", folder), folder, max_length, device).freeze()

    def forward(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        """The logits for each token but the first of each text, as [tokens, vocabulary], text after text."""
        words = self.embed(batch) if embeddings is None else embeddings
        predicts = F.pad(batch.mask[:, 1:], (0, 1))
        # The vocabulary layer is most of the work, so it is given no padding.
        head = self.hf.get_output_embeddings()
        with self.autocast(), head.register_forward_pre_hook(lambda _, inputs: inputs[0][predicts]):
            return self.hf(inputs_embeds=words, use_cache=False).logits.float()

    def surprisals(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self(batch), batch.ids[:, 1:][batch.mask[:, 1:]], reduction="none")

    def perplexity(self, rows: Sequence[Encoded]) -> float:
        total = sum(float(values.sum()) for _, values in self.batcher.run(self.surprisals, rows))
        return float(Tensor([total / max(1, sum(len(row.ids) - 1 for row in rows))]).exp())
