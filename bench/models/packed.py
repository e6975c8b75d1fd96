"""A forward pass for BERT, RoBERTa and DistilBERT that computes on no padding.

It reads the weights of the Hugging Face modules, and serves training and inference alike.
"""

import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from .token_grid import TokenGrid, is_sparse
from .tokens import Batch

# Past this many values over all layers, a CPU recomputes each layer in the backward pass to save memory.
MAX_KEPT_STATES = 15_000_000
HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
HAS_BFLOAT16 = HAS_ONEDNN and torch.ops.mkldnn._is_mkldnn_bf16_supported()
ONEDNN_TYPES = [torch.float32] * HAS_ONEDNN + [torch.bfloat16] * HAS_BFLOAT16


class _Layer(NamedTuple):
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_dropout: nn.Dropout
    mix: nn.Linear
    mix_dropout: Callable[[Tensor], Tensor]
    mix_norm: nn.LayerNorm
    expand: nn.Linear
    contract: nn.Linear
    dropout: nn.Dropout
    norm: nn.LayerNorm


def _bert_layer(layer: Any) -> _Layer:
    heads, mixed, out = layer.attention.self, layer.attention.output, layer.output
    attention = (heads.query, heads.key, heads.value, heads.dropout, mixed.dense, mixed.dropout)
    return _Layer(
        *attention, mixed.LayerNorm, layer.intermediate.dense, out.dense, out.dropout, out.LayerNorm
    )


def _distilbert_layer(layer: Any) -> _Layer:
    heads, ffn = layer.attention, layer.ffn
    attention = (heads.q_lin, heads.k_lin, heads.v_lin, heads.dropout, heads.out_lin, nn.Identity())
    return _Layer(*attention, layer.sa_layer_norm, ffn.lin1, ffn.lin2, ffn.dropout, layer.output_layer_norm)


def can_pack(config: Any) -> bool:
    """Whether it has the modules that the pass reads. `Network.check` finds any other difference."""
    return config.model_type in ("bert", "roberta", "xlm-roberta", "distilbert")


def onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor, gelu: bool) -> Tensor:
    """The same product. Torch's default, MKL, runs at half the speed on AMD processors."""
    fused: tuple[Any, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, *fused)


def onednn_weight(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, 1024)


class PackedBody:
    def __init__(self, body: Any) -> None:
        self.embeddings = body.embeddings
        self.heads = body.config.num_attention_heads
        self.counts_from_padding = "roberta" in body.config.model_type
        if body.config.model_type == "distilbert":
            self.layers = [_distilbert_layer(layer) for layer in body.transformer.layer]
        else:
            self.layers = [_bert_layer(layer) for layer in body.encoder.layer]
        self.saves_memory = False  # by computing each layer again in the backward pass
        self._copies: dict[Any, tuple[Tensor, Tensor]] | None = None

    def freeze(self) -> None:
        """Promises that the weights are final, so that copies can be kept in faster forms."""
        self._copies = {}

    @contextmanager
    def frozen_for_now(self) -> Iterator[None]:
        before, self._copies = self._copies, {}
        try:
            yield
        finally:
            self._copies = before

    def __call__(self, batch: Batch, words: Tensor, first_only: bool) -> tuple[Tensor, Tensor]:
        """The embedding block's output, and the last layer's: at every position, or at the first alone."""
        embedded = self._embed(batch, words)
        plain = TokenGrid(batch)
        dense = TokenGrid(batch, share_lines=True) if is_sparse(batch) else plain
        states = plain.pack(embedded)
        too_large = self.saves_memory or (
            states.is_cpu and states.numel() * len(self.layers) > MAX_KEPT_STATES
        )
        if self._is_inferring and _dtype(states) == torch.float16:
            states = states.half()  # a GPU waits on memory, so the sums between layers are halved too
        for layer in self.layers:
            narrow = first_only and layer is self.layers[-1]
            arguments = layer, states, plain if narrow else dense, narrow
            if too_large and torch.is_grad_enabled():
                states = checkpoint(self._repeatable_layer, *arguments, use_reentrant=False)
            else:
                states = self._layer(*arguments)
        return embedded, states if first_only else plain.unpack(states)

    def _repeatable_layer(self, *arguments: Any) -> Tensor:
        with sdpa_kernel(SDPBackend.MATH):  # the backward pass must meet the kernel that the forward pass did
            return self._layer(*arguments)

    def _layer(self, layer: _Layer, states: Tensor, layout: TokenGrid, narrow: bool) -> Tensor:
        """If `narrow`, only each example's first position is computed."""
        if narrow:
            keys, values = layout.unpack(self._linear(states, layer.key, layer.value)).chunk(2, -1)
            states = layout.unpack(states)[:, 0].contiguous()
            queries = self._linear(states, layer.query)[:, None]
        else:
            projected = self._linear(states, layer.key, layer.value, layer.query)
            keys, values, queries = layout.unpack(projected).chunk(3, -1)
        attended = F.scaled_dot_product_attention(
            self._by_head(queries),
            self._by_head(keys),
            self._by_head(values),
            attn_mask=layout.mask,
            dropout_p=layer.attention_dropout.p * layer.attention_dropout.training,
        ).transpose(1, 2)
        attended = attended.flatten(1) if narrow else layout.pack(attended)
        states = self._norm(layer.mix_norm, states + layer.mix_dropout(self._linear(attended, layer.mix)))
        expanded = self._linear(states, layer.expand, gelu=True)
        return self._norm(layer.norm, states + layer.dropout(self._linear(expanded, layer.contract)))

    def _embed(self, batch: Batch, words: Tensor) -> Tensor:
        block = self.embeddings
        if self.counts_from_padding:
            real = batch.ids != block.padding_idx
            summed = words + block.position_embeddings(real.cumsum(1) * real + block.padding_idx)
        else:
            summed = words + block.position_embeddings.weight[: words.shape[1]]
        if hasattr(block, "token_type_embeddings"):
            summed = summed + block.token_type_embeddings(batch.segments)
        return block.dropout(block.LayerNorm(summed))

    def _by_head(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    @property
    def _is_inferring(self) -> bool:
        return self._copies is not None and not torch.is_grad_enabled()

    def _norm(self, norm: nn.LayerNorm, rows: Tensor) -> Tensor:
        if rows.dtype != torch.float16:
            return norm(rows)
        with torch.autocast(rows.device.type, enabled=False):  # which would widen the result
            return F.layer_norm(rows, norm.normalized_shape, *self._copy((norm,), rows.dtype), norm.eps)

    def _linear(self, rows: Tensor, *layers: nn.Linear, gelu: bool = False) -> Tensor:
        """The layers' outputs side by side. Frozen ones share one product."""
        dtype = _dtype(rows)
        is_plain = self._copies is not None and all(type(layer) is nn.Linear for layer in layers)
        if is_plain and self._is_inferring and rows.is_cpu and dtype in ONEDNN_TYPES:
            return onednn_linear(rows.to(dtype), *self._copy(layers, dtype, for_onednn=True), gelu)
        if is_plain and dtype != torch.float32:
            result = F.linear(rows, *self._copy(layers, dtype))
        else:
            result = torch.cat([layer(rows) for layer in layers], -1) if len(layers) > 1 else layers[0](rows)
        return F.gelu(result) if gelu else result

    def _copy(
        self, layers: tuple[Any, ...], dtype: torch.dtype, for_onednn: bool = False
    ) -> tuple[Tensor, Tensor]:
        assert self._copies is not None
        if (key := (layers, dtype, for_onednn)) not in self._copies:
            weight, bias = (
                torch.cat([getattr(each, part) for each in layers]).to(dtype) for part in ("weight", "bias")
            )
            self._copies[key] = onednn_weight(weight) if for_onednn else weight, bias
        return self._copies[key]


def _dtype(rows: Tensor) -> torch.dtype:
    """That of the products."""
    device = rows.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
