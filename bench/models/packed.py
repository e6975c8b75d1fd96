"""A forward pass for BERT, RoBERTa and DistilBERT that computes on no padding.

It reads the weights of the Hugging Face modules, and serves training and inference alike.
"""

import platform
from collections.abc import Callable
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


def onednn_linear(rows: Tensor, layer: nn.Linear, copies: dict[Any, Tensor], gelu: bool) -> Tensor:
    """The same float32 product. Torch's default, MKL, runs it at half the speed on AMD processors."""
    if layer not in copies:
        copies[layer] = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 1024)
    fused: tuple[Any, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
    return torch.ops.mkldnn._linear_pointwise(rows, copies[layer], layer.bias, *fused)


class PackedBody:
    def __init__(self, body: Any) -> None:
        self.embeddings = body.embeddings
        self.heads = body.config.num_attention_heads
        self.counts_from_padding = "roberta" in body.config.model_type
        if body.config.model_type == "distilbert":
            self.layers = [_distilbert_layer(layer) for layer in body.transformer.layer]
        else:
            self.layers = [_bert_layer(layer) for layer in body.encoder.layer]
        self._copies: dict[Any, Tensor] | None = None

    def freeze(self) -> None:
        """Promises that the weights are final, so that copies can be kept in faster forms."""
        self._copies = {}

    def __call__(self, batch: Batch, words: Tensor, first_only: bool) -> tuple[Tensor, Tensor]:
        """The embedding block's output, and the last layer's: at every position, or at the first alone."""
        embedded = self._embed(batch, words)
        plain = TokenGrid(batch)
        dense = TokenGrid(batch, share_lines=True) if is_sparse(batch) else plain
        states = plain.pack(embedded)
        too_large = states.is_cpu and states.numel() * len(self.layers) > MAX_KEPT_STATES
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
        keys, values = (layout.unpack(self._linear(part, states)) for part in (layer.key, layer.value))
        if narrow:
            states = layout.unpack(states)[:, 0].contiguous()
        queries = self._linear(layer.query, states)
        attended = F.scaled_dot_product_attention(
            self._by_head(queries[:, None] if narrow else layout.unpack(queries)),
            self._by_head(keys),
            self._by_head(values),
            attn_mask=layout.mask,
            dropout_p=layer.attention_dropout.p * layer.attention_dropout.training,
        ).transpose(1, 2)
        attended = attended.flatten(1) if narrow else layout.pack(attended)
        states = layer.mix_norm(states + layer.mix_dropout(self._linear(layer.mix, attended)))
        expanded = self._linear(layer.expand, states, gelu=True)
        return layer.norm(states + layer.dropout(self._linear(layer.contract, expanded)))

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

    def _linear(self, layer: nn.Linear, rows: Tensor, gelu: bool = False) -> Tensor:
        device, copies = rows.device.type, self._copies if type(layer) is nn.Linear else None
        if copies is not None and torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
            if (layer, dtype) not in copies:
                copies[layer, dtype] = layer.weight.to(dtype)
            result = F.linear(rows, copies[layer, dtype], layer.bias)
        elif copies is not None and HAS_ONEDNN and rows.is_cpu and not torch.is_grad_enabled():
            return onednn_linear(rows, layer, copies, gelu)
        else:
            result = layer(rows)
        return F.gelu(result) if gelu else result
