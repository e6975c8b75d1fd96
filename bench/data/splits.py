"""Seeded, stratified orders, and held-out splits that the other rows do not give away."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from ..example import Example
from .catalog import fold

SHARED_WORDS = 5  # shorter runs, such as "one of the best", recur in unrelated sentences
LONG_ROW_WORDS = 12
_WORD = re.compile(r"\w+")

_Key = tuple[str, ...]  # what related rows have in common: their whole texts, or a run of words


def stratified_order(examples: Sequence[Example], seed: int) -> list[Example]:
    """A shuffle in which every prefix has the classes in about their overall proportions."""
    sizes = Counter(example.label for example in examples)
    placed = dict.fromkeys(sizes, 0)

    def position(example: Example) -> float:
        """Spreads each class evenly between 0 and 1."""
        placed[example.label] += 1
        return (placed[example.label] - 0.5) / sizes[example.label]

    # Python promises the same stream across its versions for random(), but not for shuffle().
    draw = random.Random(seed).random
    return sorted(sorted(examples, key=lambda _: draw()), key=position)


def hold_out(
    examples: Sequence[Example], size: int, seed: int, *, overlapping: bool = False
) -> tuple[list[Example], list[Example], int]:
    """Up to `size` unrelated, stratified examples; the rest; and how many were removed as related to one."""
    ordered = stratified_order(examples, seed)
    vacancies = Counter(example.label for example in ordered[:size])
    taken: set[_Key] = set()

    def is_unrelated(example: Example) -> bool:
        return taken.isdisjoint(_longest_runs(example) if overlapping else [_folded(example)])

    # Long rows resemble the whole sentences of a test split. Short ones only make up a shortfall.
    preferred = (example for example in ordered if overlapping and len(_words(example)) >= LONG_ROW_WORDS)
    held: list[Example] = []
    for example in chain(preferred, ordered):
        if len(held) == size:
            break
        if vacancies[example.label] and is_unrelated(example):
            vacancies[example.label] -= 1
            taken.update(_all_runs(example) if overlapping else [_folded(example)])
            held.append(example)
    rest = list(filter(is_unrelated, examples))
    return held, rest, len(examples) - len(held) - len(rest)


def apart_from(held: Sequence[Example], examples: Sequence[Example]) -> list[Example]:
    """The examples that repeat the text of no held one."""
    taken = set(map(_folded, held))
    return [example for example in examples if _folded(example) not in taken]


def without_repeats(examples: Sequence[Example]) -> list[Example]:
    """The first of each text and label. Copies would narrow an interval without adding evidence."""
    first: dict[tuple[_Key, int], Example] = {}
    for example in examples:
        first.setdefault((_folded(example), example.label), example)
    return list(first.values())


def _folded(example: Example) -> _Key:
    return tuple(map(fold, example.fields))


def _words(example: Example) -> list[str]:
    text = " ".join(example.fields).casefold()
    return _WORD.findall(text) or text.split()


def _all_runs(example: Example) -> Iterable[_Key]:
    """Longer phrases need no entry: they contain a run of SHARED_WORDS."""
    return (run for length in range(1, SHARED_WORDS + 1) for run in _longest_runs(example, length))


def _longest_runs(example: Example, limit: int = SHARED_WORDS) -> Iterable[_Key]:
    """Each run of `limit` words, or the whole of a shorter text."""
    words = _words(example)
    return zip(*[words[start:] for start in range(min(limit, len(words)))], strict=False)
