"""One example, as an attack sees it."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .. import seeds
from ..errors import BenchError
from ..example import Example, Fields
from ..models.classifier import Classifier
from ..text import Text, fields_of
from ..threat.limits import Limits, ThreatLimits
from .arena import Arena
from .edit_space import EditSpace
from .merging import merged

MAX_CHECKED_AT_ONCE = 8


class OutOfQueries(Exception):
    """Raised by `query` once the budget is spent. If it is not caught, the example counts as failed."""


class NotApplicable(Exception):
    """An attack raises this when it cannot run on the victim at all."""


class Scored[AnyText: (Text, Fields, str)](NamedTuple):
    text: AnyText
    score: float  # the protocol's search score: higher is nearer to fooling the victim
    flipped: bool
    logits: np.ndarray


class Gradient(NamedTuple):
    ids: tuple[int, ...]
    words: list[int | None]  # the index of the word that each token belongs to, if any
    slopes: np.ndarray  # of the logit margin by each token's word embedding, as [tokens, width]


class Target:
    clean: Scored[Text]
    """The original's score, which cost the first query."""

    def __init__(self, arena: Arena, example: Example, limits: Limits) -> None:
        self._arena, self._example, self.limits = arena, example, limits
        self.id, self.label, self.text = example.id, example.label, limits.text
        self.protocol, self.resources, self.columns = arena.protocol, arena.resources, arena.columns
        self.rng = seeds.generator(arena.seed, example.id)
        self.queries = 0
        self.progress = 0.0  # a long search may raise this towards 1, for the progress bar
        self.budget = limits.budget
        self.gives_labels = arena.victim.gives_labels  # then every score is that of a flip, or of none
        self.margins = arena.margins
        """From a batch of `model`'s logits and true labels, how far past the goal each is, as a tensor."""
        self.findings: dict[str, str] = {}  # what an attack notes here is counted in the report
        self._has_model = False
        self._levels: set[float] = set()  # of the scores that were no flips; two are enough
        self._scores: dict[int, Any] = {}
        self._vectors: dict[int, Any] = {}
        self._meanings: dict[int, Any] = {}
        self._reading: tuple[Text, list[Any], Any] | None = None  # the masked LM's last text

    @property
    def positions(self) -> list[int]:
        """The indices of the words that may be edited."""
        return self.limits.positions

    @property
    def max_changes(self) -> float:
        return self.limits.max_changes

    @cached_property
    def space(self) -> EditSpace:
        """Every text of the attack's threat model, which must be finite."""
        limits = self.limits
        if not (isinstance(limits, ThreatLimits) and limits.threat.ranked_at):
            raise BenchError(
                "target.space needs an attack whose `threat` can list its edits, such as synonym"
            )
        confirm = self._is_fooled if self._arena.victim.is_random else None
        return EditSpace(self.text, limits.replacements, self.max_changes, self._try, confirm)

    @property
    def proof(self) -> tuple[int, bool]:
        """The edits that were proved safe, and whether those are all that the threat model has."""
        return (self.space.safe_edits, self.space.is_exhausted) if "space" in vars(self) else (0, False)

    @property
    def queries_left(self) -> float:
        return self.budget - self.queries

    @property
    def model(self) -> Classifier:
        """The differentiable model: the surrogate if the attack named one, else the victim's own."""
        arena = self._arena
        if model := arena.surrogate or arena.victim.model:
            self._has_model = True
            arena.bypassed |= arena.victim.acts_around_model and not arena.surrogate
            return model
        raise NotApplicable("this attack needs gradients, and the victim has none")

    @property
    def is_guided(self) -> bool:
        """Whether the search has had anything to follow: gradients, or scores that differ."""
        return self._has_model or len(self._levels) > 1

    @property
    def logit_scale(self) -> float:
        """The typical gap between the top two logits of `model`, or of a victim that has none."""
        arena = self._arena
        source: Any = arena.surrogate or arena.victim.model or arena.victim

        def measure() -> float:
            ordered = np.sort(source.logits(arena.victim.reference), axis=1)
            return float(np.median(ordered[:, -1] - ordered[:, -2])) or 1.0

        return self.shared("logit scale", measure)

    def reads_as_original(self, text: Text | Fields | str) -> bool:
        """Whether the victim's model is known to get the original's very tokens."""
        read = self._arena.victim.tokens_read
        return read is not None and read(fields_of(text)) == read(self.text.fields)

    def shared[Shared](self, key: Hashable, make: Callable[[], Shared]) -> Shared:
        """An object made once for all the examples of this shard."""
        if key not in self._arena.shared:
            self._arena.shared[key] = make()
        return self._arena.shared[key]

    async def query[AnyText: (Text, Fields, str)](self, texts: Sequence[AnyText]) -> list[Scored[AnyText]]:
        """Scores as many of the texts as the budget allows. Each counts as a query, repeats included."""
        answers = await self._answers([fields_of(text) for text in texts], self._scores)
        return [Scored(text, *answer) for text, answer in zip(texts, answers, strict=False)]

    async def _answers(self, texts: list[Fields], known: dict[int, Any] | None) -> list[Any]:
        if texts and not self.queries_left:
            raise OutOfQueries
        texts = texts[: int(min(len(texts), self.queries_left))]
        self.queries += len(texts)
        victim, scorer = self._arena.victim, self._arena.score
        items = [(item, self.label) for item in victim.inputs(texts)]
        if known is None or victim.is_random:
            answers = await merged(scorer, items)
        else:
            answers = await _remembered(known, scorer, items)
        if len(self._levels) < 2:
            self._levels.update(score for score, flipped, _ in answers if not flipped)
        return answers

    async def _try(self, texts: list[Fields]) -> list[tuple[float, bool]]:
        """As `query`, for texts that never repeat. It is empty once the budget is spent."""
        answers = await self._answers(texts, None) if self.queries_left else []
        return [(score, flipped) for score, flipped, _ in answers]

    async def _is_fooled(self, text: Fields) -> bool:
        return (await merged(self._arena.are_fooled, [(self._example, text)]))[0]

    async def gradients(self, texts: Sequence[Text]) -> list[Gradient]:
        """Through `model`, in batches with those of other examples. They count as no queries."""
        read = [self.model.tokenizer.with_offsets(text.fields) for text in texts]
        slopes = await merged(self._arena.gradients, [(encoded, self.label) for encoded, _ in read])
        return [
            Gradient(encoded.ids, [place and text.word_at(*place) for place in places], rows)
            for text, (encoded, places), rows in zip(texts, read, slopes, strict=True)
        ]

    async def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """The sentence encoder's unit vectors."""
        encoder = self.resources.encoder
        rows = encoder.tokenizer.encode([(text,) for text in texts])
        return np.stack(await _remembered(self._vectors, encoder.vectors, rows))

    async def similarities(self, reference: str, texts: Sequence[str]) -> list[float]:
        """The cosine of each text with the reference."""
        if not texts:
            return []
        vectors = await self.vectors([reference, *texts])
        return (vectors[1:] * vectors[0]).sum(1).tolist()

    async def predict_pieces(self, text: Text, index: int, count: int) -> list[list[tuple[str, float]]]:
        """For each piece of a word, left unmasked, the masked LM's top tokens and log-probabilities."""
        masked = self.resources.masked_lm
        if self._reading is None or self._reading[0] is not text:
            encoded, places = masked.tokenizer.with_offsets((text.joined,))
            self._reading = text, places, (await merged(masked.read, [encoded]))[0]
        _, places, states = self._reading
        start, end = text.joined_span(index)
        pieces = [at for at, place in enumerate(places) if place and place[1] < end and place[2] > start]
        return (await merged(masked.predict, [(states[pieces], count)]))[0] if pieces else []

    async def allowed[AnyText: (Text, Fields, str)](
        self, texts: Sequence[AnyText], gate: bool | Sequence[bool] = True
    ) -> list[bool]:
        """Whether each text is within the limits. `gate` says which must pass the meaning gate too."""
        limits, read = self.limits, {}
        passed, doubts = [], []
        for at, (text, is_gated) in enumerate(zip(texts, np.broadcast_to(gate, len(texts)), strict=True)):
            passed.append(limits.broken_by(fields := fields_of(text)) is None)
            if passed[at] and (floor := limits.min_similarity(fields)) is not None:
                read[at] = limits.as_read(fields), floor
            if passed[at] and is_gated:
                doubts += [(at, doubt) for doubt in limits.doubts(fields)]
        cosines = await self.similarities(
            limits.open_part(limits.original), [text for text, _ in read.values()]
        )
        for (at, (_, floor)), cosine in zip(read.items(), cosines, strict=True):
            passed[at] = cosine >= floor
        doubts = [(at, doubt) for at, doubt in doubts if passed[at]]
        verdicts = await _remembered(self._meanings, self._arena.keep_meaning, [doubt for _, doubt in doubts])
        for (at, _), verdict in zip(doubts, verdicts, strict=True):
            passed[at] &= verdict
        return passed

    async def first_allowed[AnyText: (Text, Fields, str)](
        self, candidates: Sequence[Scored[AnyText]], building: bool = False
    ) -> Scored[AnyText] | None:
        """The first candidate within the limits. Usually that is the first, so the rest wait.

        The meaning gate reads only flips, unless the search is `building` on the answer.
        """
        start = 0
        while group := candidates[start : start + min(start + 1, MAX_CHECKED_AT_ONCE)]:
            fine = await self.allowed(
                [each.text for each in group], [building or each.flipped for each in group]
            )
            if found := next(compress(group, fine), None):
                return found
            start += len(group)
        return None


async def _remembered(
    known: dict[int, Any], service: Callable[[list[Any]], Iterable[Any]], items: Sequence[Any]
) -> list[Any]:
    """Asks only for what is new. Items are kept as 64-bit hashes, since long texts would fill the memory."""
    keys = [hash(item) for item in items]
    new = {key: item for key, item in zip(keys, items, strict=True) if key not in known}
    known.update(zip(new, await merged(service, list(new.values())), strict=True))
    return [known[key] for key in keys]
