import random
from collections import Counter
from itertools import combinations

import pytest

from bench.data.splits import hold_out, stratified_order
from bench.example import Example


@pytest.mark.parametrize("seed", range(20))
def test_every_prefix_is_stratified(seed):
    rng = random.Random(seed)
    sizes = [rng.randint(1, 80) for _ in range(rng.randint(2, 4))]
    labels = [label for label, size in enumerate(sizes) for _ in range(size)]
    examples = [Example(row, (str(row),), label) for row, label in enumerate(labels)]
    ordered = stratified_order(examples, seed)
    assert sorted(ordered) == examples
    seen = Counter()
    for length, example in enumerate(ordered, 1):
        seen[example.label] += 1
        assert all(abs(seen[label] - length * size / len(labels)) <= 1.5 for label, size in enumerate(sizes))


def test_the_order_depends_on_the_seed_alone():
    examples = [Example(row, (str(row),), row % 2) for row in range(6)]
    assert [example.id for example in stratified_order(examples, 0)] == [3, 2, 5, 4, 1, 0]
    assert stratified_order(examples, 1) != stratified_order(examples, 0)


def test_one_file_is_split_with_no_text_in_common(load, write):
    rows = [f"{word} {row},{row % 2}\n" for row in range(100) for word in ("text", "TEXT")]
    path = write("text,label\n" + "".join(rows))
    dataset = load(path, for_training=True)
    splits = (dataset.train, dataset.dev, dataset.test)
    texts = [{example.fields[0].lower() for example in split} for split in splits]
    assert all(first.isdisjoint(second) for first, second in combinations(texts, 2))
    assert [len(split) for split in splits] == [96, 12, 40]
    assert Counter(example.label for example in dataset.dev) == {0: 6, 1: 6}
    assert dataset.notes == [
        "40 training rows dropped for repeating a test row",
        "12 training rows dropped for repeating a dev row",
    ]
    assert len(load(path).test) == 100


def test_a_repeated_text_counts_once(load, write):
    dataset = load(write("text,label\n" + "good,1\nfine,1\nbad,0\ndull,0\n" * 50))
    assert sorted(example.fields[0] for example in dataset.test) == ["bad", "dull", "fine", "good"]
    assert dataset.notes[0].startswith("196 test rows dropped")


def related(first, second):
    first, second = (example.fields[0].split() for example in (first, second))
    length = min(5, len(first))
    runs = (" ".join(first[start : start + length]) for start in range(len(first) - length + 1))
    return any(f" {run} " in f" {' '.join(second)} " for run in runs)


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_phrases_stay_on_one_side(seed):
    rng = random.Random(seed)
    examples = []
    for sentence in range(40):
        words = [f"w{rng.randrange(300)}" for _ in range(20)]
        spans = [(0, 20), (0, 14), *(sorted(rng.sample(range(21), 2)) for _ in range(5))]
        for start, end in spans:
            examples.append(Example(len(examples), (" ".join(words[start:end]),), sentence % 2))
    held, rest, removed = hold_out(examples, 10, seed, overlapping=True)
    assert Counter(example.label for example in held) == {0: 5, 1: 5}
    assert all(len(example.fields[0].split()) >= 12 for example in held)
    assert not any(related(first, second) for first, second in combinations(held, 2))
    assert rest == [example for example in examples if not any(related(example, dev) for dev in held)]
    assert removed == len(examples) - len(held) - len(rest)
