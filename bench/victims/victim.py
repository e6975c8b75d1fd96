"""The thing under attack: a model behind its defense, or a plain function."""

import typing
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from .. import seeds
from ..errors import BenchError
from ..example import Fields, plain
from ..models.classifier import Classifier
from ..scoring import score_what_can_be

SEARCH_DRAWS = 5
VERDICT_DRAWS = 11
REFERENCE_TEXTS = 32
ScoreFunction = Callable[[list[Any]], Any]


class Guard(typing.Protocol):
    """What a victim needs of a defense."""

    def predict(self, model: Classifier, texts: Sequence[Fields], rng: np.random.Generator) -> np.ndarray: ...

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
    ) -> None:
        self._predict, self._offered, self.model = predict, reference[:REFERENCE_TEXTS], model
        self._bare = model if is_bare else None  # set if the logits depend on the token ids alone
        self._search_precision = search_precision
        self.rng = seeds.generator("search")

    @classmethod
    def of_model(
        cls, model: Classifier, defense: Guard, reference: Sequence[Fields], search_precision: str = "float32"
    ) -> Victim:
        def predict(texts: Sequence[Fields], rng: np.random.Generator) -> np.ndarray:
            with torch.no_grad():
                return defense.predict(model, texts, rng)

        return cls(predict, reference, model, not defense.acts_at_inference(), search_precision)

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

    def inputs(self, texts: Sequence[Fields]) -> Sequence[Hashable]:
        """What `search` takes. Unless the victim is random, equal inputs have equal logits."""
        return self._bare.tokenizer.encode(texts) if self._bare else texts

    def search(
        self, inputs: Sequence[Any], is_flip: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logits that an attack sees, and `is_flip` of the class given to each text."""
        if self.is_random:
            # A flip on the mean alone would stop the search at a lucky draw, which the referee then rejects.
            draws = np.stack([self._draw(inputs, self._search_precision) for _ in range(SEARCH_DRAWS)])
            return draws.mean(0), is_flip(draws.argmax(2)).all(0)
        logits = self._draw(inputs, self._search_precision)
        flips = np.flatnonzero(is_flip(logits.argmax(1))).tolist()
        if self._search_precision != "float32" and flips:
            logits[flips] = self._draw([inputs[index] for index in flips], "float32")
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

    def _draw(self, inputs: Sequence[Any], precision: str) -> np.ndarray:
        if self.model is None:
            return self.logits(inputs)
        try:
            with self.model.computing_in(precision):
                bare = self._bare
                return _checked(bare.logits_of(inputs), len(inputs)) if bare else self.logits(inputs)
        except BenchError:  # some models overflow in float16
            if precision == "float32":
                raise
        return self._draw(inputs, "float32")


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
