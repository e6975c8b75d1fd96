import json

import pytest

from bench.errors import BenchError


@pytest.fixture
def load_labels(load, write):
    def load_values(values, **settings):
        lines = (json.dumps({"text": f"row {row}", "label": value}) for row, value in enumerate(values))
        return load(write("\n".join(lines), "data.jsonl"), **settings)

    return load_values


@pytest.mark.parametrize(
    ("values", "given", "names", "ids"),
    [
        ([1, 0, "1", 1.0], (), ("0", "1"), [1, 0, 1, 1]),
        ([1, 1], (), ("0", "1"), [1, 1]),
        ([0, 2], (), ("0", "1", "2"), [0, 2]),
        ([3, 2], (), ("0", "1", "2", "3"), [3, 2]),
        ([5, 4, 3, 2, 1], (), ("1", "2", "3", "4", "5"), [4, 3, 2, 1, 0]),
        ([1, -1], (), ("-1", "1"), [1, 0]),
        ([-2, -1, 0], (), ("-2", "-1", "0"), [0, 1, 2]),
        ([-1, 0, 1], (), ("0", "1"), [0, 1]),
        ([-1, 0, 1], ("-1", "0", "1"), ("-1", "0", "1"), [0, 1, 2]),
        ([-1, 0, 1], ("bad", "good"), ("bad", "good"), [0, 1]),
        ([-1, 1], ("bad", "good"), ("bad", "good"), [0, 1]),
        ([2, 1], ("bad", "good"), ("bad", "good"), [1, 0]),
        ([1, 5], ("5", "1"), ("5", "1"), [1, 0]),
        (["Pos", " pos ", "Pos", "POS.", "neg", -1], (), ("neg", "Pos"), [1, 1, 1, 1, 0]),
        (["caf\u00e9", "cafe\u0301"], (), ("caf\u00e9",), [0, 0]),
        (["NEG", "pos"], ("pos", "neg"), ("pos", "neg"), [1, 0]),
        ([True, False], (), ("False", "True"), [1, 0]),
    ],
)
def test_class_ids(load_labels, values, given, names, ids):
    dataset = load_labels(values, labels=given)
    assert dataset.labels == names
    assert [example.label for example in sorted(dataset.test)] == ids


def test_training_makes_no_classes_below_the_first_number(load_labels):
    assert load_labels([10, 20] * 10, for_training=True).labels == ("10", "20")


@pytest.mark.parametrize(
    ("values", "note"),
    [
        ([-1, 0, 1], "if it is a class, set labels"),
        ([1, 2], "numbered from 0"),
        ([0, 1, 4], "no row has 2, 3"),
        ([0, 1] * 20 + [2], "line 41: the label 2 is very rare"),
        (["good", "N/A"], "'n/a' was read as a class"),
    ],
)
def test_assumptions_are_stated(load_labels, values, note):
    assert note in load_labels(values).notes[0]


@pytest.mark.parametrize(
    ("values", "given", "message"),
    [
        ([0, 0.5], (), "line 2: the label '0.5' is not a class"),
        ([0, [0, 1]], (), "line 2: .* is a list"),
        (["[0, 1]"], (), "is a list"),
        ([0, 1, "NA"], (), "line 3: the label 'na' mixes words and numbers"),
        (["a", "b", "c"], ("a", "b"), "line 3: the label 'c' is none of the 2 classes"),
        ([0, 1, 2], ("a", "b"), "line 3: the label 2 is none"),
        (range(1001), (), "1,001 different labels"),
        ([0, 1] * 20 + [7] + [0, 1] * 20, (), "line 41: the label 7 looks like a slip"),
        ([0, 1] * 49 + [7, 7], (), "line 99: the label 7 looks like a slip"),
        ([0, 1] * 5 + [11], (), "line 11: the label 11 looks like a slip"),
        ([1, 2] * 99 + [-5, 9], (), "line 199: the label -5 looks like a slip"),
        (["positive", "negative"] * 9 + ["postive"], (), "line 19: the label 'postive' looks like a slip"),
    ],
)
def test_refused_labels(load_labels, values, given, message):
    with pytest.raises(BenchError, match=message):
        load_labels(values, labels=given)


def test_training_needs_two_classes(load_labels):
    with pytest.raises(BenchError, match="two classes"):
        load_labels([1] * 20, for_training=True)


@pytest.mark.parametrize(
    ("values", "given", "classes"),
    [
        ([0, 1] * 99 + [2], (), 3),
        ([0, 1] * 99 + [2, 3], (), 4),
        ([0, 1] * 99 + [7], ("0", "1", "7"), 3),
        (["class 1", "related"] * 99 + ["class 2", "unrelated"], (), 4),
        ([1, 1] + [3, 4, 5] * 70, (), 6),
        (["stage i", "stage ii", "category a"] * 50 + ["stage iii", "category b"], (), 5),
        (range(0, 60, 2), (), 59),
    ],
)
def test_a_rare_class_is_no_slip(load_labels, values, given, classes):
    assert len(load_labels(values, labels=given).labels) == classes
