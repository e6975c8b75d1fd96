"""Any Hugging Face sequence classifier, opened up between its features and its head."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import BenchError
from ..example import Fields
from .network import Network, load_pretrained, load_trained
from .tokens import Batch, Encoded


class Output(NamedTuple):
    logits: Tensor
    features: Tensor  # the adapter's input
    adapted: Tensor  # the adapter's output, which the head reads
    embedded: Tensor  # the embedding block's output, [examples, tokens, width]
    summary: Tensor  # the last layer's state at the classified position


class Classifier(Network):
    """Computes `head(adapter(features))`. The adapter does nothing until a defense replaces it."""

    def __init__(self, hf: Any, folder: Path, max_length: int, device: str) -> None:
        super().__init__(hf, folder, max_length, device)
        if hf.config.pad_token_id is None:
            hf.config.pad_token_id = self.tokenizer.pad_id
        self.tokenizer.pad_id = hf.config.pad_token_id
        heads = [
            (name, module)
            for name, module in hf.named_modules()
            if isinstance(module, nn.Linear) and module.out_features == hf.config.num_labels
        ]
        if not heads:
            raise BenchError(f"{type(hf).__name__} does not end in a linear layer, so it cannot be a victim")
        self._head_name, self.head = heads[-1]
        hf.set_submodule(self._head_name, nn.Identity())
        self.adapter: nn.Module = nn.Identity()
        self.scaffold = nn.ModuleDict()  # modules that are trained with the model and then dropped
        if not self.packed:
            self._check_padding()

    @classmethod
    def from_base(cls, folder: Path, labels: Sequence[str], max_length: int, device: str) -> "Classifier":
        """A pretrained model with a new head."""
        hf = load_pretrained(
            "AutoModelForSequenceClassification",
            folder,
            id2label=dict(enumerate(labels)),
            label2id={label: index for index, label in enumerate(labels)},
            problem_type="single_label_classification",
            ignore_mismatched_sizes=True,
        )
        return cls(hf, folder, max_length, device)

    @classmethod
    def from_checkpoint(cls, folder: Path, max_length: int, device: str) -> "Classifier":
        """A classifier that was trained elsewhere."""
        hf = load_trained("AutoModelForSequenceClassification", folder, "classifier")
        return cls(hf, folder, max_length, device)

    @property
    def width(self) -> int:
        """The number of features."""
        return self.head.in_features

    def forward(self, batch: Batch, embeddings: Tensor | None = None) -> Output:
        """`embeddings`, if given, stand in for `embed(batch)`."""
        if self.packed:
            with self.autocast():
                words = self.embed(batch) if embeddings is None else embeddings
                embedded, summary = self.packed(batch, words, first_only=True)
            features, dropout = self._pool(summary.float())
        else:
            with self.autocast():
                result = self.call_hf(self.hf, batch, embeddings, output_hidden_states=True)
            states = result.get("hidden_states") or result["encoder_hidden_states"]
            features, dropout = result.logits.float(), nn.Identity()
            position = batch.lengths - 1 if self._head_name == "score" else np.zeros_like(batch.lengths)
            embedded, summary = states[0], states[-1][np.arange(len(position)), position]
        adapted = self.adapter(features)
        return Output(self.head(dropout(adapted)), features, adapted, embedded.float(), summary.float())

    def logits(self, texts: Sequence[Fields]) -> np.ndarray:
        """Scores any number of texts, without gradients."""
        return self.logits_of(self.tokenizer.encode(texts))

    def logits_of(self, rows: Sequence[Encoded]) -> np.ndarray:
        return self.batcher.map(lambda batch: self(batch).logits, rows).numpy()

    def features(self, texts: Sequence[Fields]) -> Tensor:
        """The features of any number of texts, without gradients, on the CPU."""
        return self.batcher.map(lambda batch: self(batch).features, self.tokenizer.encode(texts))

    @contextmanager
    def with_head(self, head: nn.Linear) -> Iterator[Any]:
        """The Hugging Face model made whole again, ending in `head`."""
        self.hf.set_submodule(self._head_name, head)
        try:
            yield self.hf
        finally:
            self.hf.set_submodule(self._head_name, nn.Identity())

    @torch.no_grad()
    def _check_padding(self) -> None:
        """XLNet, for one, classifies the last position, so a text's logits would depend on its batch."""
        was_training, rows = self.hf.training, self.tokenizer.encode([("a",), ("a a a a",)])
        self.hf.eval()
        batches = [self.tokenizer.collate(some, self.word_table.device) for some in (rows[:1], rows)]
        alone, padded = (self.call_hf(self.hf, batch, None).logits[0] for batch in batches)
        self.hf.train(was_training)
        if not torch.allclose(alone, padded, atol=1e-3, rtol=1e-3):
            raise BenchError(
                f"{type(self.hf).__name__} is changed by padding on the right, so it cannot be a victim: "
                "wrap it in a function for bench.attack"
            )

    def _pool(self, first: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """The features, and the dropout that this architecture puts before its head."""
        hf = self.hf
        if hf.config.model_type == "bert":
            return hf.bert.pooler.dense(first).tanh(), hf.dropout
        if hf.config.model_type == "distilbert":
            return hf.pre_classifier(first).relu(), hf.dropout
        return hf.classifier.dense(hf.classifier.dropout(first)).tanh(), hf.classifier.dropout
