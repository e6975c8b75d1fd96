"""What the classifier, the sentence encoder and the language models have in common."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..errors import BenchError
from ..example import Fields
from .batching import Batcher
from .packed import PackedBody, can_pack
from .tokens import Batch, Tokenizer


def load_pretrained(kind: str, folder: Path, **options: Any) -> Any:
    """Loads with the transformers class named `kind`, quietly, in float32 and with no remote code."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    loader = getattr(transformers, kind)
    return loader.from_pretrained(folder, dtype=torch.float32, trust_remote_code=False, **options)


def load_trained(kind: str, folder: Path, role: str) -> Any:
    """Refuses a checkpoint whose head the library would have to fill with random weights."""
    hf, loaded = load_pretrained(kind, folder, output_loading_info=True)
    if missing := sorted(loaded["missing_keys"]):
        raise BenchError(f"the model is not a trained {role}: it has no weights for {missing[0]}")
    return hf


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
        self.packed = PackedBody(hf.base_model) if can_pack(hf.config) else None
        self.precision = "float32"  # of the transformer layers; heads and losses are always float32

    def freeze(self) -> Self:
        """Makes this a model for inference, whose weights will not change again."""
        if self.packed:
            self.packed.freeze()
        return self.to(self.device).eval().requires_grad_(False)

    @property
    def word_table(self) -> Tensor:
        return self.hf.get_input_embeddings().weight

    def embed(self, batch: Batch) -> Tensor:
        """The word embeddings alone, before positions and segments are added."""
        return self.hf.get_input_embeddings()(batch.ids)

    def encode(self, texts: Sequence[Fields], labels: Tensor | Sequence[int] = ()) -> Batch:
        batch = self.tokenizer.collate(self.tokenizer.encode(texts), self.device)
        batch.texts, batch.labels = texts, torch.as_tensor(labels, dtype=torch.long, device=self.device)
        return batch

    def states(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        """The last layer's output at every position."""
        with self.autocast():
            if self.packed:
                words = self.embed(batch) if embeddings is None else embeddings
                return self.packed(batch, words, first_only=False)[1].float()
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
