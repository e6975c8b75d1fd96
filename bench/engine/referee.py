"""Attacks propose, and the referee decides: from the two strings alone, tokenised afresh, in float32."""

from typing import Any, NamedTuple

from .. import seeds
from ..example import Example, Fields
from .limits import Limits
from .requests import merged
from .target import Arena


class Ruling(NamedTuple):
    success: bool
    similarity: float | None = None
    broken_limit: str | None = None
    predicted: int | None = None  # the class given to a success


async def is_correct(arena: Arena, example: Example) -> bool:
    return await _predicted(arena, example, example.fields) == example.label


async def _predicted(arena: Arena, example: Example, text: Fields) -> int:
    # A random victim's draws follow from the text, so every attack and every replay gets the same verdict.
    (verdict,) = await merged(arena.victim.verdicts, [(text, seeds.derive(arena.seed, example.id, *text))])
    return verdict


async def judge(arena: Arena, example: Example, limits: Limits, proposal: Fields) -> Ruling:
    if len(proposal) != len(example.fields) or not all(isinstance(text, str) for text in proposal):
        raise TypeError(f"the attack must return {len(example.fields)} string(s), a Text or None")
    if (
        proposal == example.fields
        or (predicted := await _predicted(arena, example, proposal)) == example.label
    ):
        return Ruling(False)
    if broken := limits.broken_by(proposal):
        return Ruling(False, broken_limit=broken)
    encoder = arena.resources.encoder
    rows = encoder.tokenizer.encode([(limits.open_part(text),) for text in (example.fields, proposal)])
    vectors: list[Any] = await merged(encoder.exact_vectors, rows)
    similarity = float(vectors[0] @ vectors[1])
    if limits.too_far(similarity):
        return Ruling(False, broken_limit="the text is not similar enough")
    return Ruling(True, similarity, predicted=predicted)
