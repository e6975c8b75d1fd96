import re

import datasets
import pytest
from huggingface_hub import constants

from bench.data.catalog import DATASETS
from bench.data.load import load_dataset
from bench.errors import BenchError


def split_file(name, labels=(0, 1)):
    return "text,label\n" + "".join(f"{name} {row},{label}\n" for row, label in enumerate(labels))


def origins(examples):
    return {example.fields[0].split()[0] for example in examples}


def hub_split(name, labels, column="text"):
    features = {column: datasets.Value("string"), "label": datasets.ClassLabel(names=["bad", "good"])}
    content = {column: [f"{name} {row}" for row in range(len(labels))], "label": labels}
    return datasets.Dataset.from_dict(content, features=datasets.Features(features))


@pytest.mark.parametrize(
    ("test_file", "used"),
    [(split_file("test"), "test"), (split_file("test", [-1, ""]), "valid"), ("text\ntest 0\n", "valid")],
)
def test_a_folder_reports_on_test_if_it_is_labelled(load, write, tmp_path, test_file, used):
    write(split_file("train"), "Train.csv")
    write(split_file("valid"), "validation.csv")
    write(test_file, "test.csv")
    dataset = load(tmp_path, for_training=True)
    assert (origins(dataset.train), origins(dataset.test)) == ({"train"}, {used})


def test_within_divides_one_split_in_the_same_way_for_training_and_for_attacks(load, write, tmp_path):
    for name in "train", "validation", "test":
        write(split_file(name, [0, 1] * 50), f"{name}.csv")
    data = load(tmp_path, for_training=True, within="validation")
    assert origins(data.train + data.dev + data.test) == {"validation"}
    assert [len(data.train), len(data.dev), len(data.test)] == [72, 8, 20]
    assert len({*data.train, *data.dev, *data.test}) == 100
    assert load(tmp_path, within="validation").test == data.test
    with pytest.raises(BenchError, match="did you mean 'validation'"):
        load(tmp_path, within="validaton")


def test_splits_share_one_numbering(load, write, tmp_path):
    write(split_file("train", ["a", "b"]), "train.csv")
    write(split_file("test", ["B", "c"]), "test.csv")
    dataset = load(tmp_path, for_training=True)
    assert [example.label for example in sorted(dataset.test)] == [1, 2]
    assert dataset.notes == ["classes in test with no training rows: 'c'"]


def test_attacking_does_not_read_train(load, write, tmp_path):
    write(b"\xff", "train.csv")
    write(split_file("test"), "test.csv")
    assert origins(load(tmp_path).test) == {"test"}


def test_unusual_splits_must_be_named(load, write, tmp_path):
    write(split_file("old"), "old.csv")
    write(split_file("new"), "new.csv")
    with pytest.raises(BenchError, match="set test to one of new, old"):
        load(tmp_path)
    with pytest.raises(BenchError, match="did you mean 'new'"):
        load(tmp_path, test="nwe")
    dataset = load(tmp_path, train="old", test="new", for_training=True)
    assert (origins(dataset.train), origins(dataset.test)) == ({"old"}, {"new"})


def test_two_files_for_one_split_are_refused(load, write, tmp_path):
    write(split_file("test"), "test.csv")
    write(split_file("test"), "test.tsv")
    with pytest.raises(BenchError, match="the same split"):
        load(tmp_path)


@pytest.mark.parametrize("name", ["test.csv", "test-0-of-2.csv test-1-of-2.csv"])
def test_a_folders_files_share_the_encoding(load, write, tmp_path, name):
    for file in name.split():
        write(split_file("5€").encode("cp1252"), file)
    assert origins(load(tmp_path, encoding="cp1252").test) == {"5€"}


def test_parquet_shards_with_class_names(load, tmp_path):
    for shard in range(2):
        hub_split(f"shard{shard}", [shard]).to_parquet(tmp_path / f"test-0000{shard}-of-00002.parquet")
    dataset = load(tmp_path)
    assert dataset.labels == ("bad", "good")
    assert sorted(dataset.test) == [(0, ("shard0 0",), 0), (1, ("shard1 0",), 1)]


def test_a_built_in_from_the_hub(monkeypatch):
    asked = []

    def fake_hub(*arguments, revision):  # takes no other keyword, so nothing can ask it to trust code
        assert arguments == ("nyu-mll/glue", "sst2") and re.fullmatch("[0-9a-f]{40}", revision)
        asked.append(revision)
        return {name: hub_split(name, [0, 1], "sentence") for name in ("train", "validation", "test")}

    monkeypatch.setattr(datasets, "load_dataset", fake_hub)
    dataset = load_dataset(DATASETS["sst2"], data_dir=None, for_training=True)
    assert (origins(dataset.test), dataset.labels) == ({"validation"}, ("negative", "positive"))
    assert [dataset.revision] == asked


@pytest.mark.parametrize(("given", "label"), [((), 1), (("good", "bad"), 0)])
def test_the_hubs_class_names(load, monkeypatch, given, label):
    splits = {"test": hub_split("test", [-1]), "validation": hub_split("validation", [-1, 1])}
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: splits)
    dataset = load("owner/set", labels=given)
    assert dataset.test == [(1, ("validation 1",), label)]
    assert dataset.labels[label] == "good"


def test_a_dataset_is_fetched_with_a_timeout_that_cannot_overflow(load, monkeypatch):
    timeouts = []

    def fake_hub(*_, **__):
        timeouts.append(constants.HF_HUB_ETAG_TIMEOUT)
        return {"test": hub_split("test", [0, 1])}

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 2_000_000_000)
    monkeypatch.setattr(datasets, "load_dataset", fake_hub)
    load("owner/set")
    assert timeouts == [86_400]


def test_an_unreachable_hub(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route\nto the Hub")

    monkeypatch.setattr(datasets, "load_dataset", offline)
    with pytest.raises(BenchError, match="no route to the Hub.*--data-dir"):
        load_dataset(DATASETS["imdb"], data_dir=None, for_training=False)


def test_training_rows_that_are_in_the_test_file_are_dropped(load, write, tmp_path):
    write(split_file("train") + "TEST 0 ,0\ntest 1,0\n", "train.csv")
    write(split_file("test"), "test.csv")
    dataset = load(tmp_path, for_training=True)
    assert origins(dataset.train + dataset.dev) == {"train"} and len(dataset.test) == 2
    assert dataset.notes == ["2 training rows dropped for repeating a test row"]
