"""Seeded, stratified orders and held-out splits."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from ..example import Example
from .related import Duplicates, Overlaps, is_long


class HeldOut(NamedTuple):
    held: list[Example]
    rest: list[Example]
    removed: int  # rows on neither side, because they would give a held one away


def stratified_order(examples: Sequence[Example], seed: int) -> list[Example]:
    """A shuffle in which every prefix has the classes in about their overall proportions."""
    shuffled = _shuffled(examples, seed)
    sizes = Counter(example.label for example in examples)
    placed = dict.fromkeys(sizes, 0)

    def position(example: Example) -> float:
        """Spreads each class evenly between 0 and 1."""
        placed[example.label] += 1
        return (placed[example.label] - 0.5) / sizes[example.label]

    positions = [position(example) for example in shuffled]
    return [shuffled[index] for index in sorted(range(len(shuffled)), key=positions.__getitem__)]


def hold_out(examples: Sequence[Example], size: int, seed: int, *, overlapping: bool = False) -> HeldOut:
    """Up to `size` stratified examples, unrelated to each other and to the rest."""
    ordered = stratified_order(examples, seed)
    vacancies = Counter(example.label for example in ordered[:size])
    taken = Overlaps() if overlapping else Duplicates()
    held: dict[int, Example] = {}
    for example in _long_rows_first(ordered) if overlapping else ordered:
        if len(held) == size:
            break
        if vacancies[example.label] and example.fields not in taken:
            vacancies[example.label] -= 1
            taken.add(example.fields)
            held[example.id] = example
    rest = [example for example in examples if example.fields not in taken]
    return HeldOut(list(held.values()), rest, removed=len(examples) - len(held) - len(rest))


def apart_from(held: Sequence[Example], examples: Sequence[Example]) -> list[Example]:
    """The examples that repeat the text of no held one."""
    taken = Duplicates()
    for example in held:
        taken.add(example.fields)
    return [example for example in examples if example.fields not in taken]


def without_repeats(examples: Sequence[Example]) -> list[Example]:
    """The first of each text and label. Copies would narrow an interval without adding evidence."""
    taken: dict[int, Duplicates] = defaultdict(Duplicates)
    kept = []
    for example in examples:
        if example.fields not in taken[example.label]:
            taken[example.label].add(example.fields)
            kept.append(example)
    return kept


def _long_rows_first(examples: Sequence[Example]) -> Iterator[Example]:
    """Long rows resemble the whole sentences of a test split. Short ones only make up a shortfall."""
    return chain((example for example in examples if is_long(example.fields)), examples)


def _shuffled(examples: Sequence[Example], seed: int) -> list[Example]:
    # Python promises the same stream across its versions for random(), but not for shuffle().
    draw = random.Random(seed).random
    return sorted(examples, key=lambda _: draw())
