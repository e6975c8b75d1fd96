"""Attacks propose, and the referee decides: from the two strings alone, tokenised afresh, in float32."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .. import seeds
from ..example import Example, Fields
from ..resources.bundle import Resources
from ..victims.victim import Victim
from .goal import Goal
from .protocol import Limits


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
        classes = self._classes([(example, example.fields) for example in examples])
        return [
            not self.goal.is_reached(found, each.label) for found, each in zip(classes, examples, strict=True)
        ]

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
                    fair[at] = [(limits.open_part(each),) for each in (example.fields, text)]
        if fair:
            encoder, texts = self.resources.encoder, [text for pair in fair.values() for text in pair]
            vectors = encoder.exact_vectors(encoder.tokenizer.encode(texts))
            for at, original, changed in zip(fair, vectors[::2], vectors[1::2], strict=True):
                similarity = float(original @ changed)
                if claims[at].limits.too_far(similarity):
                    rulings[at] = Ruling(False, broken_limit="the text is not similar enough")
                else:
                    rulings[at] = Ruling(True, similarity, predicted=classes[at])
        return rulings

    def _classes(self, cases: Sequence[tuple[Example, Fields]]) -> list[int]:
        # A random victim's draws follow from the text, so every attack and replay gets the same verdict.
        seeded = [(text, seeds.derive(self.seed, example.id, *text)) for example, text in cases]
        return self.victim.verdicts(seeded) if cases else []
