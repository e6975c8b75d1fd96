"""The same attack on the same work, by our engine and by the real TextAttack 0.3.11."""

import copy
import dataclasses
import resource
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from bench.attacks._textattack_parts import build_with, import_textattack
from bench.attacks.textattack import TextAttackRecipe

from bench import seeds
from bench.engine.shard import IN_FLIGHT, attack_examples
from bench.engine.target import Arena
from bench.example import Example, Fields, as_fields, plain
from bench.models.batching import Batcher
from bench.models.classifier import Classifier
from bench.plugins.attack import ATTACKS
from bench.plugins.defense import Defense
from bench.records.shards import Precision
from bench.resources.builtin.encoder import ENCODER_TOKENS
from bench.resources.bundle import Resources, Supply
from bench.resources.finder import Finder
from bench.resources.resource import RESOURCES
from bench.threat.builtin.synonym import Synonym
from bench.threat.limits import ThreatLimits
from bench.threat.protocol import PROTOCOLS
from bench.victims.victim import Victim

SETTINGS: dict[str, dict[str, Any]] = {"bert-attack": {"top_k": 8}}  # TextAttack's own K
OUTCOMES = {
    "SuccessfulAttackResult": "success",
    "FailedAttackResult": "failed",
    "SkippedAttackResult": "skipped",
}


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@dataclass
class Work:
    attack: str
    victim: Path
    examples: list[Example]
    supplies: dict[str, Supply]
    columns: tuple[str, ...] = ("text",)
    max_length: int = 128
    device: str = "cpu"
    settings: dict[str, Any] = field(default_factory=dict)
    protocol: str = "literature"
    precision: Precision = Precision()
    shard_size: int = 50

    def path(self, resource: str) -> Path:
        return Resources({}).site(self.supplies[resource].found).path


def find_supplies(
    needs: Collection[str], sources: Mapping[str, Any], data_dir: Path | None
) -> dict[str, Supply]:
    resources = {
        name: RESOURCES.get(name)(**{"source": sources[name]} if name in sources else {})
        for name in ("encoder", *needs)
    }
    return {name: Supply(each, each.find(Finder(Path(), data_dir))) for name, each in resources.items()}


@dataclass
class Measured:
    records: list[dict[str, Any]]
    seconds: list[float]  # of each example, or one for them all
    peak_megabytes: float = field(default_factory=peak_megabytes)
    model_seconds: float = 0.0
    victim_tokens: int = 0


def arena_of(work: Work) -> Arena:
    """With everything loaded, since loading is timed on no side."""
    model = Classifier.from_checkpoint(work.victim, work.max_length, work.device).freeze()
    texts = [example.fields for example in work.examples]
    victim = Victim.of_model(model, Defense(), texts, work.precision.search)
    resources = Resources(work.supplies, work.device, work.max_length, work.precision)
    for name in work.supplies:
        getattr(resources, name)
    return Arena(victim, PROTOCOLS[work.protocol], resources, work.columns, len(work.columns) - 1)


def ours(work: Work, in_flight: int = IN_FLIGHT) -> Measured:
    arena, shard_size = arena_of(work), work.shard_size
    attack = ATTACKS.get(work.attack)(**SETTINGS.get(work.attack, {}) | work.settings)
    measured = Measured([], [])
    start = time.perf_counter()
    with _timing_models(measured, arena.victim.model):
        for at in range(0, len(work.examples), shard_size):
            measured.records += map(
                vars, attack_examples(arena, attack, work.examples[at : at + shard_size], in_flight)
            )
    seconds = [time.perf_counter() - start]
    return Measured(
        measured.records, seconds, model_seconds=measured.model_seconds, victim_tokens=measured.victim_tokens
    )


@contextmanager
def _timing_models(measured: Measured, victim: Classifier) -> Iterator[None]:
    run = Batcher.run

    def timed(batcher: Batcher, forward: Callable[..., Any], rows: Any, *rest: Any) -> Any:
        start = time.perf_counter()
        results = run(batcher, forward, rows, *rest)
        if batcher.device.type == "cuda":
            torch.cuda.synchronize()
        measured.model_seconds += time.perf_counter() - start
        measured.victim_tokens += sum(len(row.ids) for row in rows) if batcher is victim.batcher else 0
        return results

    with mock.patch.object(Batcher, "run", timed):
        yield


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


def same_result(left: dict[str, Any], right: dict[str, Any]) -> bool:
    return all(left[key] == right[key] for key in ("outcome", "adversarial", "queries"))
