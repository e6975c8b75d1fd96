"""A masked language model, for the tokens that could stand in a word's place."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from ...models.loading import load_trained
from ...models.network import Network
from ...models.tokens import Encoded
from ..finder import Finder
from ..resource import Found, ModelResource, Site, register_resource


@register_resource("masked_lm")
class MaskedWords(ModelResource):
    """A masked language model, for the words that could stand in a word's place."""

    source: str = "google-bert/bert-base-uncased"

    def find(self, finder: Finder) -> Found:
        finder.require_offsets(self.source, "an attack that needs the masked LM")
        return super().find(finder)

    def load(self, site: Site) -> MaskedLM:
        return MaskedLM(site.path, site.device, site.precision.search)


class MaskedLM(Network):
    def __init__(self, folder: Path, device: str, precision: str = "float32") -> None:
        hf = load_trained("AutoModelForMaskedLM", folder, "masked language model")
        super().__init__(hf, folder, 512, device)
        self.freeze().precision = precision
        self._special = set(self.tokenizer.hf.all_special_tokens)

    def read(self, rows: Sequence[Encoded]) -> list[Tensor]:
        """For each text, its states as [tokens, width]. The costly vocabulary layer waits for `predict`."""
        return self.batcher.per_token(self.states, rows)

    @torch.no_grad()
    def predict(self, requests: Sequence[tuple[Tensor, int]]) -> list[list[list[tuple[str, float]]]]:
        """For each (states, k) and each of its positions, the top k tokens and their log-probabilities."""
        log_probabilities = self._head(torch.cat([states for states, _ in requests])).log_softmax(-1)
        known = log_probabilities[:, : len(self.tokenizer.hf)]
        top = known.topk(min(max(k for _, k in requests), known.shape[1]))
        names = self.tokenizer.hf.convert_ids_to_tokens
        rows = zip(top.indices.tolist(), top.values.tolist(), strict=True)
        return [
            [list(zip(names(ids[:k]), values, strict=False)) for ids, values in islice(rows, len(states))]
            for states, k in requests
        ]

    def spell(self, tokens: Sequence[str]) -> str:
        """The tokens run together as one word. Empty if they are special, or a lone ending."""
        if not self._special.isdisjoint(tokens) or (len(tokens) == 1 and tokens[0].startswith("##")):
            return ""
        return "".join(self.tokenizer.hf.convert_tokens_to_string(list(tokens)).split()).replace("##", "")

    def _head(self, states: Tensor) -> Tensor:
        """The library's own vocabulary layer: it reads one token, and `states` replace its body's output."""

        def substitute(_: object, __: object, output: dict[str, Tensor]) -> None:
            output["last_hidden_state"] = states[None]

        with self.hf.base_model.register_forward_hook(substitute):
            return self.hf(input_ids=states.new_zeros((1, 1), dtype=torch.long)).logits[0]
