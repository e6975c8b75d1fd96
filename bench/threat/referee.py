"""Attacks propose, and the referee decides: from the two strings alone, tokenised afresh, in float32."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import seeds
from ..example import Example, Fields
from ..resources.bundle import Resources
from ..victims.victim import Victim
from .goal import Goal
from .limits import Limits


class Claim(NamedTuple):
    example: Example
    limits: Limits
    text: Fields


class Ruling(NamedTuple):
    success: bool
    similarity: float | None = None
    broken_limit: str | None = None
    predicted: int | None = None  # the class given to a success


@dataclass(eq=False)
class Referee:
    """Its methods take many cases at once, so that the engine can merge them."""

    victim: Victim
    goal: Goal
    resources: Resources
    seed: int

    def are_correct(self, examples: Sequence[Example]) -> list[bool]:
        classes = self._classes([(each, each.fields) for each in examples])
        return [found == each.label for found, each in zip(classes, examples, strict=True)]

    def are_fooled(self, cases: Sequence[tuple[Example, Fields]]) -> list[bool]:
        classes = zip(self._classes(cases), cases, strict=True)
        return [self.goal.is_reached(found, example.label) for found, (example, _) in classes]

    def rule(self, claims: Sequence[Claim]) -> list[Ruling]:
        rulings = [Ruling(False)] * len(claims)
        edited = {at: claim for at, claim in enumerate(claims) if claim.text != claim.example.fields}
        cases = [(each.example, each.text) for each in edited.values()]
        classes = dict(zip(edited, self._classes(cases), strict=True))
        fair = {}
        for at, (example, limits, text) in edited.items():
            if self.goal.is_reached(classes[at], example.label):
                rulings[at] = Ruling(False, broken_limit=limits.broken_by(text))
                if not rulings[at].broken_limit:
                    fair[at] = [(limits.open_part(example.fields),), (limits.as_read(text),)]
        if fair:
            encoder, texts = self.resources.encoder, [text for pair in fair.values() for text in pair]
            vectors = encoder.exact_vectors(encoder.tokenizer.encode(texts))
            for at, original, changed in zip(fair, vectors[::2], vectors[1::2], strict=True):
                similarity, floor = (
                    float(original @ changed),
                    claims[at].limits.min_similarity(claims[at].text),
                )
                if floor is not None and similarity < floor:
                    rulings[at] = Ruling(False, broken_limit="the text is not similar enough")
                else:
                    rulings[at] = Ruling(True, similarity, predicted=classes[at])
        doubts = [
            (at, doubt)
            for at in fair
            if rulings[at].success
            for doubt in claims[at].limits.doubts(claims[at].text)
        ]
        for (at, _), passes in zip(doubts, self.keep_meaning([doubt for _, doubt in doubts]), strict=True):
            if not passes:
                rulings[at] = Ruling(False, broken_limit="the meaning may have changed")
        return rulings

    def keep_meaning(self, doubts: Sequence[tuple[Fields, float]]) -> list[bool]:
        """The meaning gate: whether each pair of passages entail each other, with its given probability."""
        passes = np.ones(len(doubts), bool)
        for direction in 1, -1:
            if left := np.flatnonzero(passes).tolist():
                pairs, floors = [doubts[at][0][::direction] for at in left], [doubts[at][1] for at in left]
                passes[left] = self.resources.gate.is_likely(pairs, np.array(floors))
        return passes.tolist()

    def _classes(self, cases: Sequence[tuple[Example, Fields]]) -> list[int]:
        # A random victim's draws follow from the text, so every attack and replay gets the same verdict.
        seeded = [(text, seeds.derive(self.seed, example.id, *text)) for example, text in cases]
        return self.victim.verdicts(seeded) if cases else []
