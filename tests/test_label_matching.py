import random

import pytest

from bench.data.load import Dataset
from bench.errors import BenchError
from bench.example import Example
from bench.planning.pairing import GivenModel, match_labels


def data_with(labels):
    return Dataset(tuple(labels), [], [], [Example(at, ("text",), at) for at in range(len(labels))], [])


def class_order(ours, theirs, label_map):
    return match_labels(data_with(ours), {"model": GivenModel(theirs, label_map)})[1]["model"]


def test_class_order():
    assert class_order(["neutral", "entailment"], ["CONTRADICTION", "NEUTRAL", "ENTAILMENT"], {}) == (1, 2, 0)
    assert class_order(["0", "1"], ["NEGATIVE", "POSITIVE"], {}) == (0, 1)
    assert class_order(["1", "2", "3"], ["0", "1", "2"], {}) == (0, 1, 2)
    assert class_order(["1", "2"], ["0", "1"], {"1": 1, "2": 0}) == (1, 0)
    with pytest.raises(BenchError, match="only some"):
        class_order(["neutral", "yes"], ["no", "neutral"], {})
    with pytest.raises(BenchError, match="its own class"):
        class_order(["a", "b"], ["0", "1"], {"a": 0, "b": 0})


@pytest.mark.parametrize("seed", range(50))
def test_every_model_is_asked_for_the_class_that_its_map_names(seed):
    rng = random.Random(seed)
    groups = {label: rng.randrange(3) for label in "abcde"}
    models = {}
    for name, count in ("first", rng.randint(3, 6)), ("second", rng.randint(3, 4)):
        classes = rng.sample(range(count), 3)
        models[name] = GivenModel(
            [f"class{at}" for at in range(count)], {label: classes[group] for label, group in groups.items()}
        )
    data, orders = match_labels(data_with(groups), models)
    for name, model in models.items():
        assert sorted(orders[name]) == list(range(len(model.classes)))
        assert [orders[name][each.label] for each in data.test] == list(model.label_map.values())


def test_models_that_group_the_labels_differently_cannot_share_a_table():
    models = {
        "strict": GivenModel(["bad", "good"], {"low": 0, "middle": 0, "high": 1}),
        "lenient": GivenModel(["bad", "good"], {"low": 0, "middle": 1, "high": 1}),
    }
    with pytest.raises(BenchError, match="strict and lenient must group the labels alike"):
        match_labels(data_with(["low", "middle", "high"]), models)
