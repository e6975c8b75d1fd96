"""The thing under attack: a model behind its defense, or anything that answers for a text."""

import typing
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch

from .. import seeds
from ..errors import BenchError
from ..example import Fields, plain
from ..models.classifier import Classifier
from ..models.screen import screened
from ..scoring import score_what_can_be
from .reading import ARGMAX, Answers, Reading, parse
from .source import Answering, BlackBox
from .threshold import Threshold

SEARCH_DRAWS = 5
VERDICT_DRAWS = 11
REFERENCE_TEXTS = 32
BAND_OVER_ERROR = 4  # times the largest rounding error that was measured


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
        self.threshold: Threshold | None = None  # set before it scores anything
        self.gives_labels = False  # and no scores
        self.jitter = BlackBox.jitter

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
        cls,
        function: Answering,
        reference: Sequence[Fields],
        class_order: Sequence[int] = (),
        reading: Reading | None = None,
        rewrite: Callable[[str], str] = str,
    ) -> Victim:
        read = reading or Reading.of(
            "the function", first_answers(function, reference[:REFERENCE_TEXTS]), ARGMAX
        )
        order = [*class_order, *[-1] * read.is_open] if class_order else slice(None)

        def predict(texts: Sequence[Fields], _: np.random.Generator) -> np.ndarray:
            return read.logits(_answers(function, [tuple(map(rewrite, text)) for text in texts]))[:, order]

        victim = cls(predict, reference)
        victim.gives_labels = read.form == "labels"
        return victim

    def logits(self, texts: Sequence[Fields], rng: np.random.Generator | None = None) -> np.ndarray:
        """One draw in float32, through the whole defense."""
        return self._decided(_checked(self._predict(texts, rng or self.rng), len(texts)))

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
        return bool(np.abs(second - first).max() > self.jitter * np.ptp(first, axis=1).max())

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
        texts = [*self.reference, *crossed(self.reference)]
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
            votes: Counter[int] = Counter()
            while votes.total() < VERDICT_DRAWS and 2 * max(votes.values(), default=0) <= VERDICT_DRAWS:
                votes[int(self.logits([text], rng).argmax())] += 1
            classes.append(max(sorted(votes), key=votes.__getitem__))
        return classes

    def _is_close(self, logits: np.ndarray) -> np.ndarray:
        second, first = np.sort(logits, axis=1)[:, -2:].T
        return first - second <= self.band

    def _scores(self, inputs: Sequence[Any]) -> np.ndarray:
        return self._decided(self._bare.logits_of(inputs) if self._bare else self._predict(inputs, self.rng))

    def _decided(self, logits: Any) -> Any:
        return (
            self.threshold.applied(torch.as_tensor(logits).float().cpu()).numpy()
            if self.threshold
            else logits
        )

    def _draw(self, inputs: Sequence[Any]) -> np.ndarray:
        if self.model:
            # Some models overflow in float16.
            with self.model.computing_in(self._search_precision), suppress(BenchError):
                return _checked(self._scores(inputs), len(inputs))
        return _checked(self._scores(inputs), len(inputs))


def crossed(texts: Sequence[Fields]) -> list[Fields]:
    """The first half of each text, with the second half of the one before it."""
    return [
        tuple(
            own[: len(own) // 2] + other[len(other) // 2 :]
            for own, other in zip(text, texts[at - 1], strict=True)
        )
        for at, text in enumerate(texts)
    ]


def first_answers(function: Answering, texts: Sequence[Fields]) -> Answers:
    """Its answers for the texts that it can answer for."""
    last: list[Answers] = []

    def ask(some: Sequence[Fields]) -> np.ndarray:
        last.append(_answers(function, some))
        return np.zeros((len(some), 1))

    kept, _ = score_what_can_be(ask, texts)
    return last[0] if len(last) == 1 else _answers(function, [texts[at] for at in kept])


def _answers(function: Answering, texts: Sequence[Fields]) -> Answers:
    return parse(function([plain(text) for text in texts]), len(texts))


def _checked(scores: Any, count: int) -> np.ndarray:
    try:
        scores = np.array(
            scores.detach().float().cpu().numpy() if torch.is_tensor(scores) else scores, np.float32
        )
    except (TypeError, ValueError) as error:
        raise BenchError(f"the victim must give a row of numbers for each text: {error}") from error
    if scores.ndim != 2 or len(scores) != count or scores.shape[1] < 2:
        raise BenchError(
            f"the victim must give a score for each class, as [{count}, classes], not {list(scores.shape)}"
        )
    if not np.isfinite(scores).all():
        raise BenchError("the victim gave a score that is not a finite number")
    return scores
