"""GBDA's causal language model: a pretrained one if it has the victim's tokens, and else a small new one."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from ... import seeds, store
from ...assets import Asset
from ...errors import BenchError
from ...example import Example, Fields
from ...models.loading import load_body, load_trained
from ...models.network import Network
from ...models.projection import principal_directions
from ...models.tokens import Batch, Encoded, Tokenizer
from ...records.shards import Splits, read_splits
from ...registry.plugin import setting
from ..finder import Finder
from ..resource import Found, Resource, Site, register_resource
from .encoder import SentenceEncoder

WIDTH = 192
SMALL_GPT2: Any = {
    "n_embd": WIDTH,
    "n_layer": 2,
    "n_head": 4,
    "activation_function": "gelu",
    "attn_pdrop": 0.0,
}
SMALL_GPT2 |= {"bos_token_id": None, "eos_token_id": None}
EMBEDDING_SCALE = 0.05
HELD_OUT_EVERY = 20


@register_resource("lm")
class LanguageModel(Resource):
    """A causal language model with the vocabulary of `target.model`."""

    scope: ClassVar[Literal["run", "dataset", "model"]] = "model"

    source: str | None = None  # None: GPT-2 for its own family unless there is a corpus, else a new one
    corpus: str | None = None  # None: the dataset's training texts
    rows: int = setting(100_000, ge=10)
    epochs: int = setting(3, ge=1)
    must_beat_bigram: bool = True

    def models(self) -> list[str]:
        return [self.source] if self.source else []

    def identify(self, finder: Finder) -> dict[str, Any]:
        corpus = self.corpus and store.files_digest(Path(self.corpus).expanduser())
        return {self.name: [self.source and finder.model(self.source).digest, corpus, self.rows, self.epochs]}

    def find(self, finder: Finder) -> Found:
        finder.require_offsets(finder.victim, "GBDA, or any attack that needs `lm`,")
        texts = self._texts(finder)
        name = f"{len(texts.train):,} texts of {Path(self.corpus).name if self.corpus else finder.dataset}"
        extras = {"base_model": finder.model(finder.victim), "corpus": finder.save(name, texts.text())}
        pretrained = self._pretrained(finder)
        return Found(pretrained, extras, None if pretrained else 3 * len(texts.train) * self.epochs)

    def describe(self, found: Found, facts: dict[str, Any] | None) -> str:
        corpus = found.extras["corpus"].name
        if found.file:
            return f"Language model: {found.file.name}, with word frequencies from {corpus}"
        if facts is None:
            return f"Language model: to be built from {corpus}"
        own, bigram = round(facts["perplexity"]), round(facts["bigram_perplexity"])
        return f"Language model: built from {corpus} (held-out perplexity {own}; a bigram model has {bigram})"

    def load(self, site: Site) -> CausalLM:
        hf = load_trained("AutoModelForCausalLM", site.path, "language model")
        return CausalLM(hf, site.path, site).freeze()

    def build(self, site: Site) -> dict[str, Any]:
        from transformers import GPT2Config, GPT2LMHeadModel

        base, texts = site.extras["base_model"], _read_corpus(site)
        tokenizer = Tokenizer(base, site.max_length)
        rows, held_out = tokenizer.encode(texts.train), tokenizer.encode(texts.dev)
        table = load_body("AutoModel", base).get_input_embeddings().weight.detach()
        seeds.seed_globals(0, "language model")
        config = GPT2Config(vocab_size=len(table), n_positions=tokenizer.max_length, **SMALL_GPT2)
        model = CausalLM(GPT2LMHeadModel(config), base, site)
        _start_informed(model, table, rows)

        def step(model: CausalLM, batch: Batch) -> None:
            model.surprisals(batch).mean().nan_to_num().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)

        examples = [Example(index, text, 0) for index, text in enumerate(texts.train)]
        settings = {"epochs": self.epochs, "learning_rate": 2e-3, "weight_decay": 0.1}
        site.train(model, step, examples, lambda _: 1 / model.perplexity(held_out), **settings)
        own, bigram = model.perplexity(held_out), bigram_perplexity(rows, held_out, len(table))
        if self.must_beat_bigram and own >= bigram:
            raise BenchError(
                f"the language model does not beat a bigram model (perplexity {own:.0f} against "
                f"{bigram:.0f}): give more text with --lm-corpus, "
                "raise resources.lm_epochs, or name a model with --lm"
            )
        model.hf.save_pretrained(site.path)
        tokenizer.save(site.path)
        return {"perplexity": own, "bigram_perplexity": bigram}

    def _texts(self, finder: Finder) -> Splits[Fields]:
        texts = Splits(_read_lines(self.corpus), []) if self.corpus else finder.texts()
        if texts.dev:
            return Splits(texts.train[: self.rows], texts.dev)
        distinct = list(dict.fromkeys(texts.train))[: self.rows]
        if len(distinct) < 2 and not finder.dry_run:
            raise BenchError("there is too little text for a language model: give more with --lm-corpus FILE")
        kept = [text for at, text in enumerate(distinct) if at % HELD_OUT_EVERY]
        return Splits(kept, distinct[::HELD_OUT_EVERY])

    def _pretrained(self, finder: Finder) -> Asset | None:
        victim, config = finder.victim, finder.config(finder.victim)
        if not self.source and (self.corpus or config.get("model_type") != "gpt2"):
            return None
        is_own = any("LMHead" in kind for kind in config.get("architectures") or [])
        name = self.source or (victim if is_own else "openai-community/gpt2")
        kinds = finder.config(name).get("architectures") or ["CausalLM"]
        if not any("CausalLM" in kind or "LMHead" in kind for kind in kinds):
            raise BenchError(f"{name} is not a causal language model but a {kinds[0]}")
        model, own = finder.model(name), finder.model(victim)
        if finder.dry_run or Tokenizer(model.path, 8).vocabulary == Tokenizer(own.path, 8).vocabulary:
            return model
        if self.source:
            raise BenchError(
                f"the language model {name} has other tokens than {victim}: leave out --lm to build one"
            )
        return None


class CausalLM(Network):
    def __init__(self, hf: Any, folder: Path, site: Site) -> None:
        super().__init__(hf, folder, site.max_length, site.device)
        self._site = site

    @cached_property
    def corpus(self) -> list[Fields]:
        """Its texts, for word frequencies."""
        return _read_corpus(self._site).train

    @cached_property
    def base_encoder(self) -> SentenceEncoder:
        """A pretrained model with its vocabulary."""
        return SentenceEncoder(self._site.extras["base_model"], self._site.max_length, self._site.device)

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


def _read_corpus(site: Site) -> Splits[Fields]:
    return read_splits(site.extras["corpus"], Fields)


def _read_lines(name: str) -> list[Fields]:
    try:
        lines = Path(name).expanduser().read_text(encoding="utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise BenchError(f"cannot read the language model's corpus {name}: {error}") from error
    return [(line.strip(),) for line in lines if line.strip()]


@torch.no_grad()
def _start_informed(model: CausalLM, table: torch.Tensor, rows: Sequence[Encoded]) -> None:
    """A small corpus cannot teach what words mean, so the embeddings come from the pretrained model.

    Their last dimension holds log frequencies and acts as the output bias that GPT-2 lacks.
    """
    mean, _, directions = principal_directions(table)
    reduced = (table - mean) @ directions[: WIDTH - 1].T
    model.word_table[:, : reduced.shape[1]] = EMBEDDING_SCALE * reduced / reduced.std()
    tokens = torch.tensor([token for row in rows for token in row.ids[1:]], dtype=torch.long)
    log_counts = (tokens.bincount(minlength=len(table)) + 0.2).log()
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
