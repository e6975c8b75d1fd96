"""The thing under attack: a model behind its defense, or a plain function."""

import typing
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from .. import seeds
from ..errors import BenchError
from ..example import Fields, plain
from ..models.classifier import Classifier
from ..models.screen import screened
from ..scoring import score_what_can_be

SEARCH_DRAWS = 5
VERDICT_DRAWS = 11
REFERENCE_TEXTS = 32
BAND_OVER_ERROR = 4  # times the largest rounding error that was measured
ScoreFunction = Callable[[list[Any]], Any]


class Guard(typing.Protocol):
    """What a victim needs of a defense."""

    def predict(self, model: Classifier, texts: Sequence[Fields], rng: np.random.Generator) -> np.ndarray: ...

    def rewrite(self, text: str) -> str: ...

    def has_own_predict(self) -> bool: ...

    def acts_at_inference(self) -> bool: ...


class Victim:
    """A text on which it raises an exception, or gives no finite scores, costs only that text's example."""

    def __init__(
        self,
        predict: Callable[[Sequence[Fields], np.random.Generator], Any],
        reference: Sequence[Fields],
        model: Classifier | None = None,
        is_bare: bool = False,
        search_precision: str = "float32",
        rewrite: Callable[[str], str] | None = None,
    ) -> None:
        self._predict, self._offered, self.model = predict, reference[:REFERENCE_TEXTS], model
        self._bare = model if is_bare else None  # set if the logits depend on the token ids alone
        self._rewrite = rewrite  # set if the model reads each text once, after this
        self._search_precision = search_precision
        self.rng = seeds.generator("search")

    @classmethod
    def of_model(
        cls, model: Classifier, defense: Guard, reference: Sequence[Fields], search_precision: str = "float32"
    ) -> Victim:
        def predict(texts: Sequence[Fields], rng: np.random.Generator) -> np.ndarray:
            with torch.no_grad():
                return defense.predict(model, texts, rng)

        rewrite = None if defense.has_own_predict() else defense.rewrite
        return cls(predict, reference, model, not defense.acts_at_inference(), search_precision, rewrite)

    @classmethod
    def of_function(
        cls, function: ScoreFunction, reference: Sequence[Fields], class_order: Sequence[int] = ()
    ) -> Victim:
        """`function` maps a list of texts to a row of logits or probabilities for each."""
        first = first_scores(function, reference)
        gives_probabilities = (first >= 0).all() and np.allclose(first.sum(1), 1, atol=0.02)

        def predict(texts: Sequence[Fields], _: np.random.Generator) -> np.ndarray:
            scores = _call_function(function, texts)[:, list(class_order) or slice(None)]
            return np.log(scores.clip(1e-300)) if gives_probabilities else scores

        return cls(predict, reference)

    def logits(self, texts: Sequence[Fields], rng: np.random.Generator | None = None) -> np.ndarray:
        """One draw in float32, through the whole defense."""
        return _checked(self._predict(texts, rng or self.rng), len(texts))

    @cached_property
    def reference(self) -> list[Fields]:
        """A few clean texts that it can score, the same for every shard, on which it is measured."""
        rng = seeds.generator("probe")
        kept, _ = score_what_can_be(lambda texts: self.logits(texts, rng), self._offered)
        return [self._offered[index] for index in kept]

    @property
    def acts_around_model(self) -> bool:
        """Whether a defense stands between the texts and the model that has gradients."""
        return self.model is not None and self._bare is None

    @cached_property
    def is_random(self) -> bool:
        seeds.seed_globals("probe")
        first, second = (self.logits(self.reference, seeds.generator("probe", draw)) for draw in range(2))
        return bool(np.abs(second - first).max() > 1e-5 * np.ptp(first, axis=1).max())

    @property
    def tokens_read(self) -> Callable[[Fields], Hashable] | None:
        """What the model gets of a text. None if the victim may read past the model's truncation point."""
        model, rewrite = self.model, self._rewrite
        if not (model and rewrite) or (self.acts_around_model and self.is_random):
            return None
        return lambda text: model.tokenizer.encode([tuple(map(rewrite, text))])[0]

    @cached_property
    def band(self) -> float:
        """Where the top two logits are closer than this, the search's precision may have swapped them."""
        # Errors are largest where the model is unsure, as it is on halves of two texts.
        pairs = zip(self.reference, np.roll(range(len(self.reference)), 1).tolist(), strict=True)
        mixed = [tuple(map(_crossed, first, self.reference[other])) for first, other in pairs]
        texts = [*self.reference, *mixed]
        kept, exact = score_what_can_be(self.logits, texts)
        errors = self._draw(self.inputs([texts[index] for index in kept])) - exact
        return BAND_OVER_ERROR * float(np.ptp(errors, axis=1).max())

    def inputs(self, texts: Sequence[Fields]) -> Sequence[Hashable]:
        """What `search` takes. Unless the victim is random, equal inputs have equal logits."""
        return self._bare.tokenizer.encode(texts) if self._bare else texts

    def search(
        self, inputs: Sequence[Any], is_flip: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logits that an attack sees, and `is_flip` of the class given to each text."""
        if self.is_random:
            # A flip on the mean alone would stop the search at a lucky draw, which the referee then rejects.
            draws = np.stack([self._draw(inputs) for _ in range(SEARCH_DRAWS)])
            return draws.mean(0), is_flip(draws.argmax(2)).all(0)
        if self.model and self._rewrite:
            scores = screened(self.model, self._search_precision, self._scores, inputs, self._is_close)
            logits = _checked(scores, len(inputs))
        else:  # rounding could tip any choice that a defense makes inside
            logits = self.logits(inputs)
        return logits, is_flip(logits.argmax(1))

    def verdicts(self, cases: Sequence[tuple[Fields, int]]) -> list[int]:
        """The class given to each (text, seed). For a random victim, the commonest in fresh draws."""
        if not self.is_random:
            return self.logits([text for text, _ in cases]).argmax(1).tolist()
        classes = []
        for text, seed in cases:
            seeds.seed_globals("verdict", seed)
            rng = seeds.generator("verdict", seed)
            votes = [self.logits([text], rng).argmax() for _ in range(VERDICT_DRAWS)]
            classes.append(int(np.bincount(votes).argmax()))
        return classes

    def _is_close(self, logits: np.ndarray) -> np.ndarray:
        second, first = np.sort(logits, axis=1)[:, -2:].T
        return first - second <= self.band

    def _scores(self, inputs: Sequence[Any]) -> np.ndarray:
        return self._bare.logits_of(inputs) if self._bare else self._predict(inputs, self.rng)

    def _draw(self, inputs: Sequence[Any]) -> np.ndarray:
        if self.model:
            # Some models overflow in float16.
            with self.model.computing_in(self._search_precision), suppress(BenchError):
                return _checked(self._scores(inputs), len(inputs))
        return _checked(self._scores(inputs), len(inputs))


def _crossed(first: str, second: str) -> str:
    return first[: len(first) // 2] + second[len(second) // 2 :]


def first_scores(function: ScoreFunction, texts: Sequence[Fields]) -> np.ndarray:
    """A sample of what a function gives."""
    return score_what_can_be(partial(_call_function, function), texts[:REFERENCE_TEXTS])[1]


def _call_function(function: ScoreFunction, texts: Sequence[Fields]) -> np.ndarray:
    return _checked(function([plain(text) for text in texts]), len(texts), np.float64)


def _checked(scores: Any, count: int, dtype: type = np.float32) -> np.ndarray:
    try:
        scores = np.array(scores.detach().float().cpu().numpy() if torch.is_tensor(scores) else scores, dtype)
    except (TypeError, ValueError) as error:
        raise BenchError(f"the victim must give a row of numbers for each text: {error}") from error
    if scores.ndim != 2 or len(scores) != count or scores.shape[1] < 2:
        raise BenchError(
            f"the victim must give a score for each class, as [{count}, classes], not {list(scores.shape)}"
        )
    if not np.isfinite(scores).all():
        raise BenchError("the victim gave a score that is not a finite number")
    return scores
