"""Loading a dataset as training, dev and test examples."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import BenchError
from ..example import Example
from .catalog import DatasetSpec
from .labels import Classes, find_classes
from .sheet import MAX_TEXT_CHARACTERS, Sheet, count, excerpt, lacks_text, listing
from .sources import read_sheets
from .splits import apart_from, hold_out, stratified_order, without_repeats

MAX_DEV_PERCENT = 10
TEST_PERCENT = 20  # of a source that has no test split
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")  # JSON can hold half an emoji, on which tokenisers crash


@dataclass
class Dataset:
    """Every prefix of each split is stratified by label, so `[:n]` is a sample."""

    labels: tuple[str, ...]  # class names, by id
    train: list[Example]
    dev: list[Example]
    test: list[Example]
    notes: list[str]  # what was dropped or assumed; free of texts and paths, so they can be published
    revision: str | None = None  # on the Hub
    test_split: str | None = None  # the source's name for what is `test` here, if it is a whole split


def load_dataset(
    spec: DatasetSpec,
    data_dir: Path | None,
    for_training: bool,
    dev_examples: int = 500,
    seed: int = 0,
    mapped: Collection[str] = (),
    row_order: str = "file",
) -> Dataset:
    """Without `for_training`, only the test split is read, and a single file is all test."""
    if dev_examples < 0:
        raise BenchError(f"the number of dev examples cannot be negative, but is {dev_examples}")
    sheets = read_sheets(spec, data_dir, for_training=for_training)
    classes = find_classes(sheets, spec.labels, for_training, mapped)
    splits = [_to_examples(sheet, classes) for sheet in sheets]
    if row_order == "content":  # so that sorting or shuffling a file changes no sample
        splits = [sorted(split, key=lambda example: (example.fields, example.label)) for split in splits]
    notes = classes.notes + [note for sheet in sheets for note in sheet.notes]

    def note_dropped(number: int, noun: str, reason: str) -> None:
        if number:
            notes.append(f"{count(number, noun)} dropped for {reason}")

    def set_aside(examples: list[Example], size: int, split: str) -> tuple[list[Example], list[Example]]:
        held, rest, removed = hold_out(examples, size, seed, overlapping=spec.overlapping)
        verb = "overlapping" if spec.overlapping else "repeating"
        note_dropped(removed, "training row", f"{verb} a {split} row")
        return held, rest

    train: list[Example] = []
    dev: list[Example] = []
    test = splits[-1]
    is_divided = len(splits) == 1 and bool(for_training or spec.within)
    if is_divided:
        test, rest = set_aside(test, max(1, len(test) * TEST_PERCENT // 100), "test")
    if for_training:
        if spec.within:
            notes.append(f"the training and dev rows come from the rest of the source's {spec.within} split")
        if is_divided:
            train = rest
        else:
            train = apart_from(test, splits[0])
            note_dropped(len(splits[0]) - len(train), "training row", "repeating a test row")
        dev, train = set_aside(train, min(dev_examples, len(train) * MAX_DEV_PERCENT // 100), "dev")
        notes += _check_trained_classes(spec, classes.names, train, test)
    train, dev, test = (stratified_order(split, seed) for split in (train, dev, test))
    distinct = without_repeats(test)
    note_dropped(len(test) - len(distinct), "test row", "repeating another, since a text counts once")
    split = None if is_divided else sheets[-1].split
    return Dataset(classes.names, train, dev, distinct, notes, sheets[-1].revision, split)


def absent_classes(names: Sequence[str], split: Sequence[Example], size: int, place: str) -> list[str]:
    """A note on the classes that `split` has and its first `size` rows lack."""
    sizes, present = Counter(example.label for example in split), {example.label for example in split[:size]}
    if not (absent := sorted(sizes.keys() - present)):
        return []
    rows = sum(sizes[label] for label in absent)
    return [
        f"no example of {listing([names[label] for label in absent])} is in {place}: "
        f"only {rows:,} of {len(split):,} rows have {'that class' if len(absent) == 1 else 'those classes'}"
    ]


def _check_trained_classes(
    spec: DatasetSpec, names: tuple[str, ...], train: list[Example], test: list[Example]
) -> list[str]:
    trained = {example.label for example in train}
    if len(trained) < 2:
        found = listing([names[label] for label in trained])
        raise BenchError(
            f"dataset {spec.name!r}: training needs rows of two classes or more (found: {found})"
        )
    untrained = [names[label] for label in sorted({example.label for example in test} - trained)]
    return [f"classes in test with no training rows: {listing(untrained)}"] if untrained else []


def _to_examples(sheet: Sheet, classes: Classes) -> list[Example]:
    """The usable rows. The others are counted in the sheet's notes."""
    examples = [
        Example(index, tuple(_text(cell, sheet, index) for cell in row[:-1]), classes.ids[label])
        for index, (row, label) in enumerate(zip(sheet.rows, sheet.labels, strict=True))
        if label in classes.ids
    ]
    if not examples:
        raise BenchError(f"{sheet.origin} has no row with both a text and a label")
    textless = sum(map(lacks_text, sheet.rows))
    if unlabelled := len(sheet.rows) - len(examples) - textless:
        sheet.notes.append(f"{sheet.origin}: {count(unlabelled, 'unlabelled row')} dropped")
    if textless:
        sheet.notes.append(f"{sheet.origin}: {count(textless, 'row')} with an empty text dropped")
    return examples


def _text(cell: object, sheet: Sheet, index: int) -> str:
    if not isinstance(cell, str | int | float):
        problem = f"{excerpt(cell)} is not a text: check the text column"
    elif len(text := str(cell)) > MAX_TEXT_CHARACTERS:
        limit = f"the limit is {MAX_TEXT_CHARACTERS:,}"
        problem = f"the text has {len(text):,} characters, and {limit}: shorten it or remove the row"
    elif half := _HALF_CHARACTER.search(text):
        problem = f"the text has half a character, {half[0]!r}: remove it"
    else:
        return text
    raise BenchError(f"{sheet.place(index)}: {problem}")
