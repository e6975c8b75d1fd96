"""Adding a row to a table, from files that hold the same content in other bytes."""

import gzip
import hashlib
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import golden
import pandas as pd
import pytest
from helpers import ROOT

import bench
from bench import store
from bench.data.catalog import DATASETS
from bench.data.load import load_dataset
from bench.errors import BenchError
from bench.planning.plan import Plan
from bench.records.shards import Precision
from bench.request import Request
from bench.resources import counter_fitted
from bench.resources.finder import Finder

SYNONYMS = "counter-fitted/neighbors.json.gz"


def shuffled(items):
    return random.Random(0).sample(list(items), len(items))


def read_rows(path):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(dict(reversed(row.items()))) + "\n" for row in rows))


def saved_again(source, copy, rows_kept=None):
    """Decompressed, with every order changed that has no meaning."""
    for split in "train", "validation":
        rows = read_rows(source / "sst2" / f"{split}.jsonl.gz")[:rows_kept]
        write_rows(copy / "sst2" / f"{split}.jsonl", shuffled(rows))
    table = json.loads(gzip.decompress((source / SYNONYMS).read_bytes()))
    (copy / "neighbors.json").write_text(json.dumps(dict(shuffled(table.items())), indent=1))
    shutil.copytree(source / "nltk_data", copy / "nltk_data", copy_function=shutil.copyfile)
    for path in (copy / "nltk_data").rglob("*.json"):
        content = json.loads(path.read_text())
        path.write_text(
            json.dumps(shuffled(content) if isinstance(content, list) else dict(shuffled(content.items())))
        )
    for path in *copy.rglob("english"), *copy.rglob("*.map"):
        path.write_text("\n".join(shuffled(path.read_text().splitlines())))
    return {"data_dir": copy, "synonyms": copy / "neighbors.json"}


@pytest.fixture(scope="module")
def published(shared_data, tiny_grid, tmp_path_factory):
    """A table on part of SST-2, the options that find its models, and another copy of its data."""
    folder = tmp_path_factory.mktemp("published")
    for split in "train", "validation":
        write_rows(
            folder / "data" / "sst2" / f"{split}.jsonl",
            read_rows(shared_data / "sst2" / f"{split}.jsonl.gz")[:600],
        )
    (folder / "data" / "nltk_data").symlink_to(shared_data / "nltk_data")
    models = {
        "model": tiny_grid.parent / "model",
        "encoder": tiny_grid.parent / "model",
        "gate": tiny_grid.parent / "gate",
    }
    changes = {"grid.row_order": "content", "grid.transfer": True, "grid.dev_examples": 20, "grid.seeds": [3]}
    changes |= {
        "threats.synonym.part_of_speech": True,
        "textbugger.stop_words": "nltk",
        "auto-synonym.beam": 2,
    }
    changes |= {"training.rows": 64, "training.epochs": 2, "sst2.max_length": 48}
    attacks = ["auto-synonym", "auto-synonym:withheld", "textbugger"]
    inputs = {"data_dir": folder / "data", "synonyms": shared_data / SYNONYMS}
    bench.run(
        tiny_grid,
        datasets=["sst2"],
        attacks=attacks,
        examples=8,
        settings=changes,
        workers=0,
        out=folder / "run",
        **inputs,
    )
    bench.report(folder / "run" / "summary.json", out=folder / "table")
    return folder, {
        "against": folder / "table",
        "workers": 0,
        **models,
        **saved_again(shared_data, folder / "copy", 600),
    }


def test_a_row_is_added_from_the_same_content_in_other_files(published, tmp_path, capsys):
    folder, options = published
    twin = {"grid.defenses": [{"name": "twin", "plugin": "finetune"}], "grid.precision": "float32"}
    table = bench.run(out=tmp_path, settings=twin, **options)
    said = capsys.readouterr().err
    assert said.index("The result will merge") < said.index("epoch 1 of 2")
    assert set(bench.export(tmp_path)["defense"]) == {"twin"}
    assert set(bench.export(tmp_path)["example_id"]) != set(bench.export(folder / "run")["example_id"])
    exact = ["clean", "synonym_ranked", "synonym:withheld_ranked", "auto-synonym_queries", "synonym_rank"]
    assert (
        table["defense"].tolist().count("twin") == 1 and len(table) == 2 and table[exact].nunique().max() == 1
    )
    rows = json.loads((tmp_path / "summary.json").read_text())["rows"]
    assert (
        rows[0]["weights"] == rows[1]["weights"]
        and rows[0]["cells"]["auto-synonym"] == rows[1]["cells"]["auto-synonym"]
    )
    assert "twin" in (tmp_path / "leaderboard.md").read_text()


def test_a_changed_text_or_list_is_refused_before_training(published, tmp_path, monkeypatch):
    folder, options = published
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    copy, sampled = (
        shutil.copytree(options["data_dir"], tmp_path / "copy"),
        bench.export(folder / "run")["original"],
    )
    table = json.loads((copy / "neighbors.json").read_text())
    word = next(word for word in sampled[0].split() if len(table.get(word, ())) > 1)

    def attempt():
        changed = {
            "data_dir": copy,
            "synonyms": copy / "neighbors.json",
            "defenses": ["pgd"],
            "out": tmp_path / "run",
        }
        return Request.for_grid(None, options | changed)

    (copy / "neighbors.json").write_text(json.dumps(table | {word: table[word][::-1]}))
    with pytest.raises(
        BenchError, match="it differs in the lists of the resource 'synonyms' for the sample of sst2$"
    ):
        attempt().run("")
    # Neither a word outside the sample nor a longer list than the table's makes a difference.
    full = {key: [*near, "further"] for key, near in table.items() if len(near) == 8}
    (copy / "neighbors.json").write_text(json.dumps(table | full | {"aardwolf": ["hyena"]}))
    assert list(attempt().describe())[-1].startswith("The result will merge")
    (copy / "neighbors.json").write_text(json.dumps(table))
    path = copy / "sst2" / "validation.jsonl"
    path.write_text(path.read_text().replace(json.dumps(sampled[0]), json.dumps(sampled[0] + " !")))
    with pytest.raises(
        BenchError, match="would not merge with .*: it differs in the sampled texts or labels of sst2$"
    ):
        attempt().run("")
    assert not list((tmp_path / "home").glob("models/*"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"defenses": ["finetune"]}, "already has finetune with seed 3"),
        ({"defenses": ["pgd"], "examples": 5}, r"number of examples of sst2 \(5, against 8\)"),
        ({"defenses": ["pgd"], "settings": {"auto-synonym.beam": 1}}, "attack 'auto-synonym'"),
        ({"defenses": ["pgd"], "datasets": ["imdb"]}, "unknown dataset of the table 'imdb'"),
        ({}, "name the rows to add with --defenses"),
    ],
)
def test_what_cannot_be_added_is_named(published, tmp_path, changes, message):
    with pytest.raises(BenchError, match=message):
        bench.run(out=tmp_path, **published[1] | changes)


def new_row_of(table, folder):
    """With a seed of its own, since a table may have every built-in defense already."""
    return {"against": ROOT / "results" / table, "defenses": ["pgd"], "seeds": [3], "out": folder / "run"}


def test_a_published_table_takes_a_row_from_data_that_was_saved_again(shared_data, tmp_path):
    options = new_row_of("sst2", tmp_path)
    request = Request.for_grid(None, options | saved_again(shared_data, tmp_path / "copy"))
    plan = Plan(request.grid, Finder(request.out, request.data_dir), Precision())
    assert request._promise(plan).startswith("The result will merge")


@pytest.mark.parametrize("name", ["sst2", "ag_news", "qnli"])
def test_a_published_table_names_every_input_that_a_new_row_needs(shared_data, tmp_path, name):
    """The synonyms' download is rebuilt from the offline copy, and must match its pinned checksum."""
    table = json.loads(gzip.decompress((shared_data / SYNONYMS).read_bytes()))
    download = store.home() / "downloads" / Path(counter_fitted.LISTS_URL).name
    store.write_text(download, json.dumps({"@@PADDING@@": [], "@@UNKNOWN@@": []} | table))
    assert hashlib.sha256(download.read_bytes()).hexdigest() == counter_fitted.LISTS_SHA256
    request = Request.for_grid(None, new_row_of(name, tmp_path))
    plan = Plan(request.grid, Finder(request.out, shared_data), Precision())
    assert request._promise(plan).startswith("The result will merge")


def test_a_table_of_one_divided_split_takes_a_row(shared_data, tiny_grid, tmp_path):
    write_rows(
        tmp_path / "ag_news" / "test.jsonl", read_rows(shared_data / "ag_news" / "test.jsonl.gz")[:100]
    )
    options = {"data_dir": tmp_path, "workers": 0}
    settings = {"grid.datasets": [{"name": "ag_news", "within": "test"}], "training.epochs": 1}
    bench.run(tiny_grid, examples=4, settings=settings, out=tmp_path / "table", **options)
    merged = bench.run(
        tiny_grid, against=tmp_path / "table", defenses=["flooding"], out=tmp_path / "new", **options
    )
    assert set(merged["defense"]) == {"finetune", "flooding"}
    assert "4 examples held out from the test split" in (tmp_path / "new" / "leaderboard.md").read_text()


def test_the_table_is_never_written_over(published):
    with pytest.raises(BenchError, match="would write over"):
        bench.run(defenses=["pgd"], out=published[0] / "table", **published[1])


def test_a_table_of_the_first_release_takes_a_row(tmp_path, monkeypatch):
    """Its protocol is version 1 of standard, under which today's attacks must still find the same texts."""
    monkeypatch.chdir(golden.unpack("ef604e8", tmp_path))
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    bench.load_defense("run", "finetune").save_pretrained("given")
    rows = {"grid.defenses": [{"name": "given", "checkpoint": "given"}]}
    table = bench.run("tiny.toml", against="summary.json", settings=rows, workers=0, out="new")
    assert {"given", "finetune", "subspace"} <= set(table["defense"])
    fields = ["attack", "example_id", "outcome", "adversarial", "queries"]
    old, new = (
        bench.export(each).query("defense in ['finetune', 'given'] and attack != 'transfer'")
        for each in ("run", "new")
    )
    pd.testing.assert_frame_equal(old[fields].reset_index(drop=True), new[fields].reset_index(drop=True))


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_a_file_changes_no_split(shared_data, tmp_path, seed):
    rows = read_rows(shared_data / "ag_news" / "test.jsonl.gz")[:400]
    rows += rows[:20]
    found = []
    for order in rows, random.Random(seed).sample(rows, len(rows)):
        write_rows(tmp_path / "mine.jsonl", order)
        spec = replace(DATASETS["ag_news"], source=str(tmp_path / "mine.jsonl"), train=None, test=None)
        data = load_dataset(spec, None, True, row_order="content")
        found.append([[each[1:] for each in split] for split in (data.train, data.dev, data.test)])
    assert found[0] == found[1] and all(found[0])
