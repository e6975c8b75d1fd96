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
from .loading import load_body, load_trained
from .network import PROBES, Network, agree
from .tokens import Batch, Encoded

type Dropout = Callable[[Tensor], Tensor]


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
        self._text_config = config = hf.config.get_text_config()
        if getattr(config, "pad_token_id", None) is not None and config.pad_token_id >= 0:
            self.tokenizer.pad_id = config.pad_token_id
        heads = [
            (name, module)
            for name, module in hf.named_modules()
            if isinstance(module, nn.Linear) and module.out_features == hf.config.num_labels
        ]
        if not heads:
            raise BenchError(f"{type(hf).__name__} does not end in a linear layer, so it cannot be a victim")
        self._head_name, head = heads[-1]
        self.width = head.in_features  # the number of features
        self.head: nn.Module = head  # a defense may replace it
        with self.evaluating(), torch.no_grad():
            rows, here = self.tokenizer.encode_whole(PROBES), self.word_table.device
            alone = [self.call_hf(hf, self.tokenizer.collate([row], here), None).logits for row in rows]
        hf.set_submodule(self._head_name, nn.Identity())
        self.adapter: nn.Module = nn.Identity()
        self.scaffold = nn.ModuleDict()  # modules that are trained with the model and then dropped
        self.check()._require(torch.cat(alone), self.tokenizer.collate(rows, here))

    @classmethod
    def from_base(cls, folder: Path, labels: Sequence[str], max_length: int, device: str) -> Classifier:
        """A pretrained model with a new head."""
        hf = load_body(
            "AutoModelForSequenceClassification",
            folder,
            id2label=dict(enumerate(labels)),
            label2id={label: index for index, label in enumerate(labels)},
            problem_type="single_label_classification",
            ignore_mismatched_sizes=True,
        )
        model = cls(hf, folder, max_length, device)
        # So that the library can score batches with what is trained.
        model._text_config.pad_token_id = model.tokenizer.pad_id
        return model

    @classmethod
    def from_config(cls, config: Any, folder: Path, max_length: int, device: str) -> Classifier:
        """The library's own architecture, with random weights and the tokenizer in `folder`."""
        from transformers import AutoModelForSequenceClassification as Auto

        hf = Auto.from_config(config, dtype=torch.float32, trust_remote_code=False)
        return cls(hf, folder, max_length, device)

    @classmethod
    def from_checkpoint(cls, folder: Path, max_length: int, device: str) -> Classifier:
        """A classifier that was trained elsewhere."""
        hf = load_trained("AutoModelForSequenceClassification", folder, "classifier")
        return cls(hf, folder, max_length, device)

    def forward(self, batch: Batch, embeddings: Tensor | None = None) -> Output:
        """`embeddings`, if given, stand in for `embed(batch)`."""
        features, dropout, embedded, summary = self._body(batch, embeddings)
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

    def word_gradients(
        self, items: Sequence[tuple[Encoded, int]], objective: Callable[[Tensor, Tensor], Tensor]
    ) -> list[np.ndarray]:
        """For each text and label, the gradient of `objective(logits, labels)` as [tokens, width]."""

        @torch.enable_grad()
        def backward(batch: Batch) -> Tensor:
            words = self.embed(batch).detach().requires_grad_()
            total = objective(self(batch, words).logits, batch.labels).sum()
            return torch.autograd.grad(total, words)[0] if total.requires_grad else torch.zeros_like(words)

        rows, labels = zip(*items, strict=True)
        return [each.cpu().numpy() for each in self.batcher.per_token(backward, rows, labels)]

    @contextmanager
    def with_head(self, head: nn.Linear) -> Iterator[Any]:
        """The Hugging Face model made whole again, ending in `head`."""
        stand_in = self.hf.get_submodule(self._head_name)
        self.hf.set_submodule(self._head_name, head)
        try:
            yield self.hf
        finally:
            self.hf.set_submodule(self._head_name, stand_in)

    def _body(self, batch: Batch, embeddings: Tensor | None) -> tuple[Tensor, Dropout, Tensor, Tensor]:
        """The features, the dropout before the head, the embedding block's output and the summary."""
        if packed := self.packed:
            with self.autocast():
                words = self.embed(batch) if embeddings is None else embeddings
                embedded, summary = packed(batch, words, first_only=True)
            return *self._pool(summary.float()), embedded, summary
        config, is_decoder = self._text_config, self._head_name == "score"
        # With no pad id, the library reads a decoder's very last token, and refuses batches.
        pad_id = getattr(config, "pad_token_id", None)
        config.pad_token_id = self.tokenizer.pad_id if pad_id is None else pad_id
        try:
            with self.autocast():
                result = self.call_hf(self.hf, batch, embeddings, output_hidden_states=True)
        finally:
            config.pad_token_id = pad_id
        states = result.get("hidden_states") or result["encoder_hidden_states"]
        position = batch.lengths - 1 if is_decoder else np.zeros_like(batch.lengths)
        summary = states[-1][np.arange(len(position)), position]
        reads_last = is_decoder and pad_id != self.tokenizer.pad_id
        return (summary if reads_last else result.logits).float(), nn.Identity(), states[0], summary

    def _probe(self, batch: Batch) -> list[Tensor]:
        features, _, embedded, summary = self._body(batch, None)
        return [features, summary, embedded[batch.mask]]

    @torch.no_grad()
    def _require(self, alone: Tensor, batch: Batch) -> None:
        """XLNet, for one, classifies the last position, so a text's logits would depend on its batch."""
        with self.evaluating():
            if not agree(self(batch).logits, alone):
                raise BenchError(
                    f"{type(self.hf).__name__} is changed by padding on the right, so it cannot be a victim: "
                    "wrap it in a function for bench.attack"
                )

    def _pool(self, first: Tensor) -> tuple[Tensor, Dropout]:
        """The features, and the dropout that this architecture puts before its head."""
        hf = self.hf
        if hf.config.model_type == "bert":
            return hf.bert.pooler.dense(first).tanh(), hf.dropout
        if hf.config.model_type == "distilbert":
            return hf.pre_classifier(first).relu(), hf.dropout
        return hf.classifier.dense(hf.classifier.dropout(first)).tanh(), hf.classifier.dropout
