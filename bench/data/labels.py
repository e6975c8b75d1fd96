"""From the values in a label column to class ids."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from ..errors import BenchError
from .catalog import fold
from .table import Table, excerpt, is_blank, lacks_text, listing

MAX_CLASSES = 1_000
UNLABELLED = -1
RARE_SHARE, MIN_ROWS_FOR_STRAYS = 0.01, 8
_NUMBER = re.compile(r"[+-]?(\d{1,18}([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,2})?")
_PLACEHOLDERS = ("na", "n/a", "#n/a", "nan", "null", "?", "-")

Label = int | str
"""A label as it is compared: a whole number, or a word in lower case."""


@dataclass
class Classes:
    names: tuple[str, ...]
    ids: dict[Label, int]  # a label that is not here marks an unlabelled row
    notes: list[str] = field(default_factory=list)


class LabelColumn(NamedTuple):
    table: Table
    labels: list[Label | None]  # one for each row; None if the label or a text is blank


def parse_labels(table: Table) -> LabelColumn:
    parsed: dict[str, Label | None] = {}
    labels = []
    for index, row in enumerate(table.rows):
        # A row with no text, such as a spreadsheet's total, must not add a class.
        value = None if lacks_text(row) else row[-1]
        key = repr(value)  # lists cannot be hashed, and True equals 1
        if key not in parsed:
            parsed[key] = None if is_blank(value) else _parse(value, table.place(index))
        labels.append(parsed[key])
    return LabelColumn(table, labels)


def has_labels(table: Table) -> bool:
    return any(label not in (None, UNLABELLED) for label in parse_labels(table).labels)


def _parse(value: object, place: str) -> Label:
    word = fold(str(value)).replace("\N{MINUS SIGN}", "-")
    if isinstance(value, list | dict) or (word.startswith("[") and word.endswith("]")):
        raise BenchError(f"{place}: the label {excerpt(value)} is a list, but each row must have one class")
    if not _NUMBER.fullmatch(word):
        return word.rstrip(".") or word
    number = Decimal(word.replace(",", "."))
    if number != int(number):
        raise BenchError(f"{place}: the label {excerpt(value)} is not a class: use whole numbers or words")
    return int(number)


def find_classes(columns: Sequence[LabelColumn], given: tuple[str, ...], *, for_training: bool) -> Classes:
    """One numbering for all the splits. `given` is the user's class names, if any."""
    counts = Counter(label for column in columns for label in column.labels if label is not None)
    declared = columns[0].table.class_names
    numbers = sorted(label for label in counts if isinstance(label, int))
    if declared or not _minus_one_is_a_class(numbers, given):
        numbers = [number for number in numbers if number != UNLABELLED]
    words = sorted(label for label in counts if isinstance(label, str))
    if given or declared:
        return _match_names(columns, numbers, words, given or declared, declared)
    if len(numbers) + len(words) > MAX_CLASSES:
        raise BenchError(
            f"{columns[0].table.origin} has {len(numbers) + len(words):,} different labels, and the limit "
            f"is {MAX_CLASSES:,}: check that the label column is the right one"
        )
    if numbers and words:
        mostly_numbers = sum(counts[word] for word in words) <= sum(counts[number] for number in numbers)
        odd: Label = words[0] if mostly_numbers else numbers[0]
        raise BenchError(
            f"{_first_place(columns, odd)}: the label {excerpt(odd)} mixes words and numbers in one column. "
            "Correct it, leave it blank if the row has no label, or list the classes in labels"
        )
    if stray := _stray({label: counts[label] for label in words or numbers}):
        label, usual = stray
        raise BenchError(
            f"{_first_place(columns, label)}: the label {excerpt(label)} looks like a slip, since nearly "
            f"all rows have {listing(usual)}. Correct it, or if it is a class, list the classes in labels"
        )
    return _word_classes(columns, words) if words else _number_classes(numbers, counts, for_training)


def _stray(counts: dict[Any, int]) -> tuple[Label, list[Label]] | None:
    """A rare number that lies apart from the usual ones, or a rare word that is nearly a usual one."""
    rows = sum(counts.values())
    rare = [label for label, number in counts.items() if number <= max(1, RARE_SHARE * rows)]
    usual = [label for label in counts if label not in rare]
    if not usual or rows < MIN_ROWS_FOR_STRAYS or sum(map(counts.__getitem__, rare)) > max(2, rows / 20):
        return None
    for label in rare:
        if isinstance(label, int):
            between = range(label, usual[0]) if label < usual[0] else range(usual[-1], label)
            if any(number not in counts for number in between):
                return label, usual
        elif any(_is_misspelling(label, word) for word in usual):
            return label, usual
    return None


def _is_misspelling(label: str, word: str) -> bool:
    """Not so for "class 1" and "class 2", or for "unrelated" and "related"."""
    is_variant = re.findall(r"\d+", label) != re.findall(r"\d+", word) or label[0] != word[0]
    return not is_variant and difflib.SequenceMatcher(None, label, word).ratio() >= 0.85


def _minus_one_is_a_class(numbers: list[int], given: tuple[str, ...]) -> bool:
    if str(UNLABELLED) in map(fold, given):
        return True
    if any(_NUMBER.fullmatch(fold(name)) for name in given):
        return False
    return (numbers == [-1, 1] and len(given) <= 2) or min(numbers, default=0) < UNLABELLED


def _match_names(
    columns: Sequence[LabelColumn],
    numbers: list[int],
    words: list[str],
    names: tuple[str, ...],
    declared: tuple[str, ...],
) -> Classes:
    by_name = {_parse(name, "labels"): index for index, name in enumerate(names)}
    found: list[Label] = [*numbers, *words]
    classes = Classes(names, {label: by_name[label] for label in found if label in by_name})
    source_names = [_parse(name, "labels") for name in declared]
    if source_names and set(source_names) == set(by_name):  # the source's own classes, perhaps reordered
        classes.ids |= {number: by_name[name] for number, name in enumerate(source_names)}
    elif declared or not any(isinstance(name, int) for name in by_name):
        if len(numbers) == len(names) and numbers != list(range(len(names))):
            classes.ids |= {number: index for index, number in enumerate(numbers)}
            classes.notes.append(f"the labels {listing(numbers)} were read as {listing(names)}")
        else:
            classes.ids |= {number: number for number in range(len(names))}
    for label in found:
        if label not in classes.ids:
            raise BenchError(
                f"{_first_place(columns, label)}: the label {excerpt(label)} is none of the "
                f"{len(names)} classes ({listing(names)}). Correct it, or add it to labels"
            )
    return classes


def _number_classes(numbers: list[int], counts: Counter[Label], for_training: bool) -> Classes:
    if not numbers:
        return Classes((), {})
    counted_from_one = len(numbers) > 1 and numbers == list(range(1, len(numbers) + 1))
    # A file that is only attacked may well lack some of the model's classes, class 0 among them.
    are_ids = numbers[0] == 0 or (numbers[0] > 0 and not for_training and not counted_from_one)
    if are_ids and numbers[-1] < MAX_CLASSES:
        classes = Classes(tuple(map(str, range(numbers[-1] + 1))), {number: number for number in numbers})
        if absent := [number for number in range(numbers[-1]) if number not in classes.ids]:
            classes.notes.append(f"labels were read as class ids, and no row has {listing(absent)}")
    else:
        classes = Classes(tuple(map(str, numbers)), {number: index for index, number in enumerate(numbers)})
        classes.notes.append(f"the labels {listing(numbers)} were numbered from 0 in that order")
    if numbers == [0, 1] and UNLABELLED in counts:
        classes.notes.append('-1 was read as "no label"; if it is a class, set labels = ["-1", "0", "1"]')
    return classes


def _word_classes(columns: Sequence[LabelColumn], words: list[str]) -> Classes:
    spellings = Counter(
        (label, str(row[-1]).strip())
        for table, labels in columns
        for label, row in zip(labels, table.rows, strict=True)
    )
    commonest = {label: spelling for (label, spelling), _ in reversed(spellings.most_common())}
    return Classes(
        tuple(commonest[word] for word in words),
        {word: index for index, word in enumerate(words)},
        [
            f"the label {word!r} was read as a class; leave it blank if it means no label"
            for word in words
            if word in _PLACEHOLDERS
        ],
    )


def _first_place(columns: Sequence[LabelColumn], label: Label) -> str:
    return next(table.place(labels.index(label)) for table, labels in columns if label in labels)
