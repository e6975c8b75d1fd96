"""The named resources of a run, loaded when an attack first uses them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..assets import Asset
from ..errors import BenchError
from ..example import Fields
from ..models.causal_lm import CausalLM
from ..models.encoder import SentenceEncoder
from ..models.masked_lm import MaskedLM
from .synonyms import load_synonyms
from .tagger import Tagger

ENCODER_TOKENS = 256  # what sentence-transformers reads; more if the victim does


def _local(asset: Asset) -> Path:
    return asset.path


def _uncached[Loaded](key: Any, make: Callable[[], Loaded]) -> Loaded:
    return make()


@dataclass
class Resources:
    assets: Mapping[str, Asset]
    device: str = "cpu"
    max_length: int = 128
    search_precision: str = "float32"
    gradient_precision: str = "float32"
    fetch: Callable[[Asset], Path] = _local
    keep: Callable[[Any, Callable[[], Any]], Any] = _uncached  # a worker's cache, which outlives the shard

    @cached_property
    def synonyms(self) -> dict[str, list[str]]:
        """For a lower-case word, its neighbours, nearest first."""
        return self._load("synonyms", load_synonyms)

    @cached_property
    def tagger(self) -> Tagger:
        return self._load("tagger", Tagger, self._path("tag_map"))

    @cached_property
    def stop_words(self) -> frozenset[str]:
        return self._load("stop_words", lambda path: frozenset(path.read_text(encoding="utf-8").split()))

    @cached_property
    def encoder(self) -> SentenceEncoder:
        tokens = max(ENCODER_TOKENS, self.max_length)
        return self._load("encoder", SentenceEncoder, tokens, self.device, self.search_precision)

    @cached_property
    def masked_lm(self) -> MaskedLM:
        return self._load("masked_lm", MaskedLM, self.device, self.search_precision)

    @cached_property
    def lm(self) -> CausalLM:
        """A causal language model with the vocabulary of `target.model`. Needs "lm"."""
        return self._load("lm", CausalLM.load, self.max_length, self.device)

    @cached_property
    def corpus(self) -> list[Fields]:
        """The language model's texts, for word frequencies. Needs "lm"."""
        return self._load(
            "corpus", lambda path: [tuple(text) for text in json.loads(path.read_bytes())["train"]]
        )

    @cached_property
    def token_encoder(self) -> SentenceEncoder:
        """A pretrained model with the language model's vocabulary. Needs "lm"."""
        if self.encoder.tokenizer.vocabulary == self.lm.tokenizer.vocabulary:
            return self.encoder
        return self._load("base_model", SentenceEncoder, self.max_length, self.device, "float32")

    def _path(self, kind: str) -> Path:
        if kind not in self.assets:
            raise BenchError(f"the attack uses {kind!r} but does not list it in `needs`")
        return self.fetch(self.assets[kind])

    def _load[Loaded](self, kind: str, loader: Callable[..., Loaded], *arguments: Any) -> Loaded:
        path = self._path(kind)
        return self.keep((kind, self.assets[kind].digest, *arguments), lambda: loader(path, *arguments))
