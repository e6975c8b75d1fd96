"""From the values in a label column to class ids."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import BenchError
from .catalog import fold
from .sheet import NUMBER, Label, Sheet, excerpt, listing, parse_label

MAX_CLASSES = 1_000
UNLABELLED = -1
RARE_SHARE, MIN_ROWS_FOR_STRAYS = 0.03, 8
_MARKS = re.compile(r"\d+|(?<=[\W_])[^\W_]{1,3}$")  # that tell classes of one family apart
_PLACEHOLDERS = ("na", "n/a", "#n/a", "nan", "null", "?", "-")


@dataclass
class Classes:
    names: tuple[str, ...]
    ids: dict[Label, int]  # a label that is not here marks an unlabelled row
    notes: list[str] = field(default_factory=list)


def find_classes(
    sheets: Sequence[Sheet], given: tuple[str, ...], for_training: bool, mapped: Collection[str]
) -> Classes:
    """One numbering for all the splits. `given` is the user's class names, and `mapped` a label map's."""
    counts = Counter(label for sheet in sheets for label in sheet.labels if label is not None)
    declared = sheets[0].class_names
    numbers = sorted(label for label in counts if isinstance(label, int))
    if declared or not _minus_one_is_a_class(numbers, given):
        numbers = [number for number in numbers if number != UNLABELLED]
    words = sorted(label for label in counts if isinstance(label, str))
    if given or declared:
        return _match_names(sheets, numbers, words, given or declared, declared)
    if len(numbers) + len(words) > MAX_CLASSES:
        raise BenchError(
            f"{sheets[0].origin} has {len(numbers) + len(words):,} different labels, and the limit "
            f"is {MAX_CLASSES:,}: check that the label column is the right one"
        )
    if numbers and words:
        mostly_numbers = sum(counts[word] for word in words) <= sum(counts[number] for number in numbers)
        odd: Label = words[0] if mostly_numbers else numbers[0]
        fix = "Correct it, leave it blank if the row has no label, or list the classes in labels"
        raise _refusal(sheets, odd, f"mixes words and numbers in one column. {fix}")
    classes = _word_classes(sheets, words) if words else _number_classes(numbers, counts, for_training)
    rows = sum(counts[label] for label in classes.ids)
    meant = {parse_label(each, "the label map") for each in mapped}
    rare = [each for each in classes.ids if counts[each] <= max(1, RARE_SHARE * rows) and each not in meant]
    usual = [label for label in classes.ids if label not in rare]
    if usual and rows >= MIN_ROWS_FOR_STRAYS and sum(counts[label] for label in rare) <= max(2, rows / 20):
        for label in rare:
            if _is_slip(label, usual, counts):
                fix = 'Correct it or, if it is a class, list them all: --set \'DATASET.labels=["a","b"]\''
                problem = f"looks like a slip, since nearly all rows have {listing(usual)}"
                raise _refusal(sheets, label, f"{problem}. {fix}")
            if counts[label] <= 2:
                classes.notes.append(str(_refusal(sheets, label, "is very rare: check that it is a class")))
    return classes


def _is_slip(label: Any, usual: list[Any], present: Collection[Label]) -> bool:
    """A number that lies well apart from the usual ones, or a word that is nearly a usual one."""
    if isinstance(label, int):
        between = range(label, usual[0]) if label < usual[0] else range(usual[-1], label)
        return len(between) > MAX_CLASSES or sum(number not in present for number in between) > 1
    # Not so for "stage ii" and "stage iii", or for "unrelated" and "related".
    alike = [word for word in usual if word[0] == label[0] and _MARKS.findall(word) == _MARKS.findall(label)]
    return bool(difflib.get_close_matches(label, alike, cutoff=0.85))


def _minus_one_is_a_class(numbers: list[int], given: tuple[str, ...]) -> bool:
    if str(UNLABELLED) in map(fold, given):
        return True
    if any(NUMBER.fullmatch(fold(name)) for name in given):
        return False
    return (numbers == [-1, 1] and len(given) <= 2) or min(numbers, default=0) < UNLABELLED


def _match_names(
    sheets: Sequence[Sheet],
    numbers: list[int],
    words: list[str],
    names: tuple[str, ...],
    declared: tuple[str, ...],
) -> Classes:
    by_name = {parse_label(name, "labels"): index for index, name in enumerate(names)}
    found: list[Label] = [*numbers, *words]
    classes = Classes(names, {label: by_name[label] for label in found if label in by_name})
    source_names = [parse_label(name, "labels") for name in declared]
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
            problem = f"is none of the {len(names)} classes ({listing(names)})"
            raise _refusal(sheets, label, f"{problem}. Correct it, or add it to labels")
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


def _word_classes(sheets: Sequence[Sheet], words: list[str]) -> Classes:
    rows = (pair for sheet in sheets for pair in zip(sheet.labels, sheet.rows, strict=True))
    spellings = Counter((label, str(row[-1]).strip()) for label, row in rows)
    commonest = {label: spelling for (label, spelling), _ in reversed(spellings.most_common())}
    names = tuple(commonest[word] for word in words)
    doubt = "was read as a class; leave it blank if it means no label"
    notes = [f"the label {word!r} {doubt}" for word in words if word in _PLACEHOLDERS]
    return Classes(names, {word: index for index, word in enumerate(words)}, notes)


def _refusal(sheets: Sequence[Sheet], label: Label, problem: str) -> BenchError:
    place = next(sheet.place(sheet.labels.index(label)) for sheet in sheets if label in sheet.labels)
    return BenchError(f"{place}: the label {excerpt(label)} {problem}")
