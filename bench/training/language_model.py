"""Building a small causal language model for a vocabulary that has no pretrained one."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import torch

from .. import seeds
from ..example import Example, Fields
from ..models.causal_lm import CausalLM
from ..models.loading import load_body
from ..models.projection import principal_directions
from ..models.tokens import Batch, Encoded, Tokenizer
from .loop import MAIN_STAGE, Loop

WIDTH, LAYERS, HEADS = 192, 2, 4
EMBEDDING_SCALE = 0.05


def build_language_model(
    base: Path, texts: Sequence[Fields], held_out: Sequence[Fields], loop: Loop, max_length: int, device: str
) -> tuple[CausalLM, float, float]:
    """The model, its perplexity on `held_out`, and that of a bigram model of the same texts."""
    from transformers import GPT2Config, GPT2LMHeadModel

    tokenizer = Tokenizer(base, max_length)
    rows, held_rows = tokenizer.encode(texts), tokenizer.encode(held_out)
    table = load_body("AutoModel", base).get_input_embeddings().weight.detach()
    seeds.seed_globals(loop.seed, "language model")
    config = GPT2Config(
        vocab_size=len(table),
        n_positions=tokenizer.max_length,
        n_embd=WIDTH,
        n_layer=LAYERS,
        n_head=HEADS,
        activation_function="gelu",
        attn_pdrop=0.0,
        bos_token_id=None,
        eos_token_id=None,
    )
    model = CausalLM(GPT2LMHeadModel(config), base, max_length, device)
    _start_informed(model, table, rows)

    def step(model: CausalLM, batch: Batch) -> None:
        model.surprisals(batch).mean().nan_to_num().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)

    examples = [Example(index, text, 0) for index, text in enumerate(texts)]
    loop.run(model, step, examples, MAIN_STAGE, lambda _: 1 / model.perplexity(held_rows))
    return model, model.perplexity(held_rows), bigram_perplexity(rows, held_rows, len(table))


@torch.no_grad()
def _start_informed(model: CausalLM, table: torch.Tensor, rows: Sequence[Encoded]) -> None:
    """A small corpus cannot teach what words mean, so the embeddings come from the pretrained model.

    Their last dimension holds log frequencies and acts as the output bias that GPT-2 lacks.
    """
    mean, _, directions = principal_directions(table)
    reduced = (table - mean) @ directions[: WIDTH - 1].T
    model.word_table[:, : reduced.shape[1]] = EMBEDDING_SCALE * reduced / reduced.std()
    counts = torch.tensor([token for row in rows for token in row.ids[1:]], dtype=torch.long).bincount(
        minlength=len(table)
    )
    log_counts = (counts + 0.2).log()
    model.word_table[:, -1] = EMBEDDING_SCALE * (log_counts - log_counts.mean())
    final = model.hf.transformer.ln_f
    final.weight.fill_(0.3)
    final.weight[-1], final.bias[-1] = 0, 1 / EMBEDDING_SCALE
    model.word_table.requires_grad_(False)


def bigram_perplexity(
    rows: Sequence[Encoded], held_out: Sequence[Encoded], vocabulary: int, discount: float = 0.75
) -> float:
    """Interpolated Kneser-Ney, with add-one smoothing at the bottom for tokens that it never saw."""
    pairs = Counter(pair for row in rows for pair in pairwise(row.ids))
    totals = Counter(token for row in rows for token in row.ids[:-1])
    followers, predecessors = Counter(first for first, _ in pairs), Counter(second for _, second in pairs)

    def probability(first: int, second: int) -> float:
        lower = (predecessors[second] + 1) / (len(pairs) + vocabulary)
        if not totals[first]:
            return lower
        return (max(pairs[first, second] - discount, 0) + discount * followers[first] * lower) / totals[first]

    logs = [math.log(probability(*pair)) for row in held_out for pair in pairwise(row.ids)]
    return math.exp(-sum(logs) / max(1, len(logs)))
