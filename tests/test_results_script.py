"""results/run.sh from end to end, with tiny models under the real ones' names."""

import gzip
import os
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pandas as pd
from helpers import ROOT, with_config

from bench.reporting.results import load_results

SMALL = {
    "grid.needs_gpu": "false",
    "grid.dev_examples": 8,
    "training.rows": 120,
    "training.epochs": 1,
    "training.batch_size": 6,
    "training.learning_rate": 3e-3,
    "resources.lm_rows": 24,
    "resources.lm_epochs": 1,
    "resources.lm_must_beat_bigram": "false",
    "gbda.steps": 1,
    "gbda.hard_samples": 2,
    "ranmask.copies": 1,
    "auto-synonym.beam": 0,
    "auto-synonym.exact_edits": 1,
    "auto-typo.beam": 0,
    "protocol.max_queries": 20,
}


def test_the_script_runs_every_grid(shared_data, tiny_base, tiny_checkpoint, tmp_path):
    for source in shared_data.glob("*/*.jsonl.gz"):
        (copy := tmp_path / "data" / source.relative_to(shared_data)).parent.mkdir(
            parents=True, exist_ok=True
        )
        with gzip.open(source) as lines:
            copy.write_bytes(gzip.compress(b"".join(islice(lines, 200))))
    # The spectrum needs a model that can be fooled, and the tiny one knows only the demo's words.
    for ours, theirs in ("train", "train"), ("test", "validation"):
        rows = pd.read_json(ROOT / f"bench/data/demo/{ours}.jsonl", lines=True)
        rows = rows.rename(columns={"text": "sentence"})
        rows.to_json(tmp_path / f"data/sst2/{theirs}.jsonl.gz", orient="records", lines=True)
    (tmp_path / "data" / "nltk_data").symlink_to(shared_data / "nltk_data")
    for name in "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased":
        with_config(tiny_base, tmp_path / name)
    with_config(tiny_base.parent / "gate", tmp_path / "cross-encoder/nli-MiniLM2-L6-H768")
    heads = {
        "id2label": {0: "rude", 1: "toxic"},
        "label2id": None,
        "problem_type": "multi_label_classification",
    }
    with_config(tiny_checkpoint, tmp_path / "unitary/toxic-bert", **heads)

    options = ["--data-dir=data", f"--synonyms={shared_data / 'counter-fitted/neighbors.json.gz'}"]
    options += ["--workers=0", "--examples=24", "--seeds=0", *(f"--set={key}={SMALL[key]}" for key in SMALL)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    tables = sorted((each.stem for each in ROOT.glob("results/grids/*.toml")), key=len)
    ended = subprocess.run(
        [ROOT / "results/run.sh", *tables, "--", *options],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr[-3000:]

    def written(root):
        return {
            each.relative_to(root)
            for kind in ("md", "json", "csv")
            for each in root.glob(f"results/*/*.{kind}")
            if each.parent.name != "templates"
        }

    assert written(tmp_path) >= written(ROOT) | {Path("results", name, "leaderboard.md") for name in tables}
    for summary in ROOT.glob("results/*/summary.json"):
        new, published = (load_results([root / summary.relative_to(ROOT)]) for root in (tmp_path, ROOT))
        assert {row.defense for row in new.rows} == {row.defense for row in published.rows}
        assert new.attacks.keys() == published.attacks.keys()
