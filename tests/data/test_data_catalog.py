import gzip
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from bench.data.catalog import DATASETS, DatasetSpec, dataset_spec
from bench.data.load import load_dataset
from bench.errors import BenchError

OFFLINE_DATA = Path(__file__).parents[3] / "shared" / "data"
needs_offline_data = pytest.mark.skipif(not OFFLINE_DATA.is_dir(), reason="no offline copy of the datasets")


def test_names_files_folders_and_hub_ids(write, tmp_path):
    assert dataset_spec("sst2") is DATASETS["sst2"]
    path = write("", "reviews.jsonl.gz")
    assert dataset_spec(str(path)) == DatasetSpec("reviews", str(path))
    assert dataset_spec(str(tmp_path)).name == tmp_path.name
    assert dataset_spec("owner/set") == DatasetSpec("set", "owner/set")
    assert dataset_spec("owner/set:en") == DatasetSpec("set-en", "owner/set", "en")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sst-2", "did you mean 'sst2'"),
        ("absent.csv", "no such file"),
        ("folder/absent.tsv.gz", "no such file"),
        ("./absent", "no such file"),
        ("", "empty"),
    ],
)
def test_unknown_datasets(name, message):
    with pytest.raises(BenchError, match=message):
        dataset_spec(name)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text_columns": ["a", "b", "c"]}, "one text column, or two"),
        ({"label_column": "Text"}, "must all differ"),
        ({"editable": "body"}, "editable is 'body'"),
        ({"labels": ["a", "A"]}, "twice"),
        ({"max_length": 0}, "positive"),
        ({"train": "all", "test": "all"}, "both the split"),
        ({"encoding": "ansi-ish"}, "unknown encoding 'ansi-ish': use a name such as"),
        ({"encoding": "hex"}, "unknown encoding 'hex'"),
        ({"encoding": ""}, "unknown encoding ''"),
    ],
)
def test_a_grid_files_table_is_checked(settings, message):
    with pytest.raises(BenchError, match=message):
        TypeAdapter(DatasetSpec).validate_python({"name": "mine", "source": "mine.csv", **settings})


def test_editable_fields():
    assert [DATASETS[name].editable_index for name in ("sst2", "qnli", "mnli", "qqp")] == [0, 0, 1, 1]


def test_importing_is_light():
    code = "import sys, bench.data.load; print({'numpy', 'pandas', 'datasets', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_missing_offline_file_is_named(tmp_path):
    with pytest.raises(BenchError, match="validation_matched.jsonl.gz.*--data-dir"):
        load_dataset(DATASETS["mnli"], data_dir=tmp_path, for_training=False)


def test_offline_copies_are_always_utf8(write, tmp_path):
    (tmp_path / "imdb").mkdir()
    write(gzip.compress('{"text": "café", "label": 0}'.encode()), "imdb/test.jsonl.gz")
    spec = replace(DATASETS["imdb"], encoding="cp1252")
    assert load_dataset(spec, data_dir=tmp_path, for_training=False).test == [(0, ("café",), 0)]


def test_a_users_file_may_share_a_built_in_name(write, tmp_path):
    spec = dataset_spec(str(write("text,label\nmine,0\n", "imdb.csv")))
    assert load_dataset(spec, data_dir=tmp_path, for_training=False).test == [(0, ("mine",), 0)]


def test_the_demo_ignores_the_data_folder(tmp_path):
    demo = load_dataset(DATASETS["demo"], data_dir=tmp_path, for_training=True)
    for split in (demo.train, demo.dev, demo.test):
        assert {example.label for example in split} == {0, 1}


@needs_offline_data
@pytest.mark.parametrize("name", ["sst2", "ag_news", "imdb", "qnli", "mnli", "qqp"])
def test_built_ins_load_offline(name):
    spec = DATASETS[name]
    dataset = load_dataset(spec, data_dir=OFFLINE_DATA, for_training=False)
    assert not dataset.train and all("repeating another" in note for note in dataset.notes)
    assert {example.label for example in dataset.test[:10]} == set(range(len(spec.labels)))
    assert len(dataset.test[0].fields) == len(spec.text_columns)


@needs_offline_data
def test_sst2_dev_resembles_validation_and_is_not_in_train():
    sst2 = load_dataset(DATASETS["sst2"], data_dir=OFFLINE_DATA, for_training=True)
    assert (len(sst2.dev), len(sst2.test)) == (500, 872)
    assert len(sst2.train) > 59_000
    dev_words, test_words = (
        sum(len(example.fields[0].split()) for example in split) / len(split)
        for split in (sst2.dev, sst2.test)
    )
    assert dev_words == pytest.approx(test_words, rel=0.1)
    dev_text = "\n".join(f" {example.fields[0]}" for example in sst2.dev)
    assert not [example.id for example in sst2.train[:5000] if f" {example.fields[0]}" in dev_text]
