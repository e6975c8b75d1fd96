"""What the classifier, the sentence encoder and the language models have in common."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..example import Fields
from .batching import Batcher
from .packed import PackedBody, can_pack
from .structure import Structure, parameters_behind
from .tokens import Batch, Tokenizer
from .transfer import to_device

PROBES = [("A fine film.",), ("It is far too long, and it was dull.",), ("No",)]


def agree(first: Tensor, second: Tensor) -> bool:
    """Whether two computations differ by no more than rounding."""
    return first.shape == second.shape and bool((first - second).abs().max() <= 1e-3 * second.abs().max())


class Network(nn.Module):
    """A Hugging Face model with its tokenizer, on a device."""

    def __init__(self, hf: Any, folder: Path, max_length: int, device: str) -> None:
        super().__init__()
        self.hf = hf
        self.device = torch.device(device)
        positions = getattr(hf.config, "max_position_embeddings", None) or max_length
        if "roberta" in hf.config.model_type:  # its first two positions are reserved
            positions -= 2
        max_length = min(max_length, positions) if positions > 0 else max_length
        self.tokenizer = Tokenizer(folder, max_length, counts_ends=hf.config.is_encoder_decoder)
        self.batcher = Batcher(self.tokenizer, self.device)
        self.precision = "float32"  # of the transformer layers; heads and losses are always float32
        self._packed = PackedBody(hf.base_model) if can_pack(hf.config) else None
        self._structure: Structure | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        # A defense may add a module at any time, and need not know the device.
        if isinstance(value, nn.Module) and name != "hf":
            value = value.to(self.word_table.device)
        super().__setattr__(name, value)

    @property
    def packed(self) -> PackedBody | None:
        """The padding-free pass, for as long as the model has the modules that it was checked with."""
        return self._packed if self._structure and self._structure.describes(self.hf) else None

    @packed.setter
    def packed(self, body: PackedBody | None) -> None:
        self._packed = body

    def check(self) -> Self:
        """Compares the fast paths with the library's own, and gives up those that differ.

        Call it once the model is made, and again after code that may have changed it.
        """
        self.tokenizer.refresh()
        if self._packed and (self._structure is None or self.packed):
            with self.evaluating(), torch.enable_grad():
                batch = self.tokenizer.collate(self.tokenizer.encode_whole(PROBES), self.word_table.device)
                self._structure = None
                expected = self._probe(batch)
                self._structure = Structure(self.hf)  # after the library's pass, which adds hooks of its own
                found = self._probe(batch)
                with torch.no_grad():  # which takes other kernels
                    inferred = self._probe(batch)
            same = all(agree(*pair) for pair in zip([*found, *inferred], 2 * expected, strict=True))
            if not same or parameters_behind(found) != parameters_behind(expected):
                self._packed = None
        return self

    def _probe(self, batch: Batch) -> list[Tensor]:
        return [self.states(batch)[batch.mask]]

    def freeze(self) -> Self:
        """Makes this a model for inference, whose weights will not change again."""
        if self._packed:
            self._packed.freeze()
        return self.to(self.device).eval().requires_grad_(False).check()

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """In float32 with no dropout, and with no effect on the random numbers that follow."""
        modes = {module: module.training for module in self.modules()}
        self.eval()
        try:
            with self.computing_in("float32"), torch.random.fork_rng([]):
                yield
        finally:
            for module, mode in modes.items():
                module.training = mode

    @contextmanager
    def scoring(self) -> Iterator[None]:
        """For a search inside a training step: no dropout or gradients, and the kernels of a frozen model."""
        precision, frozen = self.precision, self._packed.frozen_for_now() if self._packed else nullcontext()
        with self.evaluating(), self.computing_in(precision), frozen, torch.no_grad():
            yield

    @property
    def word_table(self) -> Tensor:
        return self.hf.get_input_embeddings().weight

    def embed(self, batch: Batch) -> Tensor:
        """The word embeddings alone, before positions and segments are added."""
        return self.hf.get_input_embeddings()(batch.ids)

    def encode(self, texts: Sequence[Fields], labels: Tensor | Sequence[int] = ()) -> Batch:
        batch = self.tokenizer.collate(self.tokenizer.encode(texts), self.device)
        classes = labels if isinstance(labels, Tensor) else to_device(np.array(labels, np.int64), self.device)
        batch.texts, batch.labels = texts, classes.to(self.device, torch.long)
        return batch

    def states(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        """The last layer's output at every position."""
        with self.autocast():
            if packed := self.packed:
                words = self.embed(batch) if embeddings is None else embeddings
                return packed(batch, words, first_only=False)[1].float()
            return self.call_hf(self.hf.base_model, batch, embeddings).last_hidden_state.float()

    @contextmanager
    def computing_in(self, precision: str) -> Iterator[None]:
        usual, self.precision = self.precision, precision
        try:
            yield
        finally:
            self.precision = usual

    @contextmanager
    def autocast(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.device.type == "cuda":
                # cuDNN's attention plans afresh for each new shape, and nearly every pass has one.
                torch.backends.cuda.enable_cudnn_sdp(False)
            if self.precision != "float32":
                stack.enter_context(torch.autocast(self.device.type, getattr(torch, self.precision)))
                if self.device.type == "cpu" and torch.is_grad_enabled():
                    # The fused kernel's bfloat16 backward pass is several times slower on a CPU.
                    stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            yield

    def call_hf(self, module: Any, batch: Batch, embeddings: Tensor | None, **options: Any) -> Any:
        """The library's own forward pass. It is always given ids, by which GPT-2 finds its last token."""
        if "token_type_ids" in self.tokenizer.hf.model_input_names:
            options["token_type_ids"] = batch.segments
        if hasattr(self.hf.config, "use_cache") and not getattr(self.hf.config, "type_vocab_size", 0):
            options["use_cache"] = False
        encoder = self.hf.base_model.get_encoder() if self.hf.config.is_encoder_decoder else self.hf
        with encoder.get_input_embeddings().register_forward_hook(lambda *_: embeddings):
            return module(input_ids=batch.ids, attention_mask=batch.mask.long(), **options)
