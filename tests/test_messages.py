"""Trouble with a model's files or with the machine gets one line that names the cause and the fix."""

import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import BENCH, ROOT, bench_command, write

import bench
from bench.errors import BenchError
from bench.models import finding


def copy_of(model, folder, *left_out):
    return shutil.copytree(model, folder / "copy", ignore=shutil.ignore_patterns(*left_out))


def test_the_version():
    assert f'version = "{bench_command("--version")[0].split()[1]}"' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize("left_out", [("tokenizer*", "vocab*"), ("tokenizer.json", "vocab*")])
def test_a_model_with_no_tokenizer(attack, tiny_checkpoint, tmp_path, left_out):
    with pytest.raises(BenchError, match="^copy has no tokenizer files: save the tokenizer"):
        attack([0, 1], copy_of(tiny_checkpoint, tmp_path, *left_out))


def test_git_lfs_pointers(attack, tiny_checkpoint, tmp_path):
    folder = copy_of(tiny_checkpoint, tmp_path)
    write(folder / "model.safetensors", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    with pytest.raises(BenchError, match="model.safetensors .* Git LFS pointer: run `git lfs pull`"):
        attack([0, 1], folder)


def test_missing_models_are_named_together(run_tiny):
    missing = {"resources.encoder": "./no/encoder", "resources.masked_lm": "./no/masked"}
    with pytest.raises(BenchError, match="no/base.*no/encoder.*no/masked"):
        run_tiny(model="./no/base", attacks=["bert-attack"], settings=missing)


def test_gbda_on_a_tokenizer_with_no_offsets_is_refused_before_training(run_tiny, bases, tmp_path):
    folder = copy_of(bases["roberta"], tmp_path, "tokenizer*", "vocab*", "merges*")
    write(folder / "vocab.txt", "".join(f"{letter} 1\n{letter}@@ 1\n" for letter in "abcdefghij"))
    write(folder / "bpe.codes", "a b 1\n")
    write(folder / "tokenizer_config.json", json.dumps({"tokenizer_class": "BertweetTokenizer"}))
    with pytest.raises(BenchError, match="GBDA.*gives no offsets: leave that attack out"):
        run_tiny(model=folder, attacks=["gbda"])
    assert not (tmp_path / "run" / "records").exists()
    assert not run_tiny(model=folder, settings={"training.epochs": 1}).problems


def test_a_corpus_is_obeyed_for_gpt2(run_tiny, bases, tmp_path):
    corpus = write(tmp_path / "corpus.txt", "".join(f"the film was good {n}\n" for n in range(40)))
    run_tiny(
        model=bases["gpt2"], attacks=["gbda"], lm_corpus=corpus, examples=1, settings={"training.epochs": 1}
    )
    assert (
        "Language model: built from 38 texts of corpus.txt"
        in (tmp_path / "run" / "leaderboard.md").read_text()
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("examples", [1, 100], ids=["buffered", "long"])
def test_export_to_a_full_disk(run_tiny, tmp_path, examples):
    run_tiny(examples=examples)
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [BENCH, "export", tmp_path / "run"], stdout=full, stderr=subprocess.PIPE, text=True, env=buffered
        )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "No space left on device: free some space" in line


@pytest.mark.parametrize("room", [2_000, 100_000], ids=["tokenizer", "weights"])
def test_save_to_a_full_disk_leaves_no_folder(run_tiny, tmp_path, room):
    run_tiny()
    trained, limits = (
        bench.load_defense(tmp_path / "run", "finetune"),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    with pytest.raises(BenchError, match="cannot write .*saved: .*free some space"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            trained.save_pretrained(tmp_path / "to" / "saved")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list((tmp_path / "to").iterdir())


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_output_is_utf8_in_any_locale(tmp_path, encoding):
    arguments = "report", ROOT / "results" / "sst2-literature", "--out", tmp_path
    out, _ = bench_command(
        *arguments, PYTHONIOENCODING=encoding, LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0
    )
    assert "≤ 64.7" in out


def test_a_download_works_with_a_timeout_that_stands_for_none(tmp_path):
    code = "from bench.models.finding import find_model; find_model('sentence-transformers/all-MiniLM-L6-v2')"
    settings = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_ETAG_TIMEOUT": "2000000000"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | settings, check=True)
    assert list(tmp_path.glob("*/snapshots/*/model.safetensors"))


def test_a_built_in_model_is_pinned_recorded_and_then_found_offline(monkeypatch):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    found = finding.find_model(name)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert finding.is_at_hand(name) and finding.find_model(name) == found
    assert found.revision == finding.REVISIONS[name]


def test_every_built_in_source_is_pinned():
    from bench.data import catalog
    from bench.data.catalog import DATASETS
    from bench.grid.reading import built_in_names
    from bench.request import Request

    for name in built_in_names():
        grid = Request.for_grid(name, {}).grid
        assert {
            grid.file.model,
            *(grid.resource(each).source for each in ("encoder", "masked_lm", "nli")),
        } <= finding.REVISIONS.keys()
    assert {spec.source for spec in DATASETS.values() if spec.name != "demo"} <= catalog.REVISIONS.keys()
