"""The other side of a comparison: the real TextAttack 0.3.11."""

import copy
import dataclasses
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import cache
from typing import Any
from unittest import mock

import torch
import transformers
from bench.attacks._textattack_parts import build_with, import_textattack
from bench.attacks.textattack import TextAttackRecipe

from bench import seeds
from bench.example import Fields, as_fields, plain
from bench.resources.builtin.encoder import ENCODER_TOKENS
from bench.resources.bundle import Resources
from bench.threat.builtin.synonym import Synonym
from bench.threat.limits import ThreatLimits
from bench.threat.protocol import PROTOCOLS

from .sides import Measured, Work

OUTCOMES = {
    "SuccessfulAttackResult": "success",
    "FailedAttackResult": "failed",
    "SkippedAttackResult": "skipped",
}


def textattack(work: Work, fix_padding: bool = True) -> Measured:
    """Its own recipe, goal, model wrapper and tagger. Only the word vectors and USE are replaced."""
    attack = _beam_search(work) if work.attack == "auto-synonym" else _recipe(work, fix_padding)
    records, seconds = [], []
    for example in work.examples:
        seeds.seed_globals(example.id)
        start = time.perf_counter()
        result = attack.attack(OrderedDict(zip(work.columns, example.fields, strict=True)), example.label)
        seconds.append(time.perf_counter() - start)
        text = plain(tuple(result.perturbed_result.attacked_text._text_input.values()))
        outcome = OUTCOMES[type(result).__name__]
        records.append(
            {
                "outcome": outcome,
                "adversarial": None if outcome == "skipped" else text,
                "queries": result.num_queries,
            }
        )
    return Measured(records, seconds)


def _beam_search(work: Work) -> Any:
    """TextAttack's beam of 4 over the very swaps of the threat model, up to its word limit."""
    library, resources = import_textattack(), Resources(work.supplies)
    goal = _recipe(dataclasses.replace(work, attack="textfooler"), True).goal_function
    protocol = PROTOCOLS["standard"]

    @cache
    def limits_of(original: Fields) -> ThreatLimits:
        return ThreatLimits(protocol, original, (len(original) - 1,), Synonym(), resources)

    class SameSwaps(library.transformations.Transformation):  # type: ignore[misc,name-defined]
        def _get_transformations(self, current: Any, _: Any) -> list[Any]:
            limits = limits_of(as_fields(goal.initial_attacked_text.tokenizer_input))
            text, swapped = current.attack_attrs.get("ours", limits.text), []
            for index, words in limits.replacements.items():
                for word in words if index not in text.edits and len(text.edits) < limits.max_changes else ():
                    new = text.replace(index, word)
                    columns = OrderedDict(zip(work.columns, new.fields, strict=True))
                    swapped.append(library.shared.AttackedText(columns, {"ours": new}))
            return swapped

    return library.Attack(goal, [], SameSwaps(), library.search_methods.BeamSearch(4))


def _recipe(work: Work, fix_padding: bool) -> Any:
    import nltk

    library = import_textattack()
    library.shared.utils.device = torch.device(work.device)
    resources = Resources(work.supplies)
    if "tagger" in work.supplies:
        nltk.data.path.insert(0, str(work.path("tagger").parent.parent.resolve()))
    model = (
        transformers.AutoModelForSequenceClassification.from_pretrained(work.victim).to(work.device).eval()
    )
    wrapper = library.models.wrappers.HuggingFaceModelWrapper(
        model, transformers.AutoTokenizer.from_pretrained(work.victim)
    )
    if fix_padding:
        wrapper.tokenizer = _unpadded(wrapper.tokenizer, work.max_length)
    swap = library.transformations.WordSwapMaskedLM
    start_swap = swap.__init__

    def with_our_masked_lm(self: Any, **options: Any) -> None:
        start_swap(self, masked_language_model=str(work.path("masked_lm")), **options)
        if fix_padding:
            self._lm_tokenizer = _unpadded(self._lm_tokenizer, self.max_length)

    with mock.patch.object(swap, "__init__", with_our_masked_lm):
        recipe = TextAttackRecipe(variant=work.attack)
        synonyms = resources.synonyms if "synonyms" in work.supplies else {}
        return build_with(
            lambda: recipe.build(wrapper),
            lambda: synonyms,
            lambda: resources.stop_words,
            _plain_encoder(work),
            None,
        )[0]


def _unpadded(tokenizer: Any, max_length: int) -> Any:
    """Pads to the longest text of the batch, and not to 512 tokens."""

    class Unpadded(type(tokenizer)):  # type: ignore[misc]
        def __call__(self, *texts: Any, **options: Any) -> Any:
            return super().__call__(*texts, **options | {"padding": True, "max_length": max_length})

    fixed = copy.copy(tokenizer)
    fixed.__class__ = Unpadded
    return fixed


def _plain_encoder(work: Work) -> Callable[[list[str]], torch.Tensor]:
    """Mean pooling on the library's own forward pass, padded to the longest text."""
    folder = work.path("encoder")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder).to(work.device).eval()

    @torch.no_grad()
    def encode(texts: list[str]) -> torch.Tensor:
        length = max(ENCODER_TOKENS, work.max_length)
        batch = tokenizer(texts, padding=True, truncation=True, max_length=length, return_tensors="pt").to(
            work.device
        )
        mask = batch["attention_mask"][..., None]
        return (model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)

    return encode
