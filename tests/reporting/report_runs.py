"""Writes small fake runs in the format of docs/records.md."""

from bench import store
from bench.records.json_file import MANIFEST, as_json
from bench.records.shards import result_path
from bench.reporting.results import load_results
from bench.reporting.write import write_report

STANDARD = {"name": "standard", "version": 1, "score": "margin", "one_field": True, "worst_case": True}
LITERATURE = {"name": "literature", "version": 1, "score": "probability", "worst_case": False}
ORIGINAL, ADVERSARIAL = "a good film , truly", "a decent film , truly"
SHARD_SIZE = 25
LETTERS = {
    "S": {"outcome": "success", "similarity": 0.9, "words_changed": 1, "queries": 10},
    "C": {"outcome": "success", "similarity": 0.8, "words_changed": 2, "queries": 10},  # contradicts
    "F": {"outcome": "failed", "queries": 30},
    "Q": {"outcome": "failed", "queries": 30, "out_of_queries": True},
    "O": {"outcome": "failed", "queries": 30, "note": "PRIVATE limit"},  # overruled
    "U": {"outcome": "failed", "queries": 30, "unguided": True},
    "1": {"outcome": "success", "words_changed": 1, "queries": 10},
    "2": {"outcome": "success", "words_changed": 2, "queries": 10, "safe_edits": 1},
    "3": {"outcome": "success", "words_changed": 3, "queries": 10, "safe_edits": 2},
    "P": {"outcome": "failed", "queries": 30, "safe_edits": 2},
    "H": {"outcome": "failed", "queries": 30, "safe_edits": 1},  # its pairs were too many
    "X": {"outcome": "failed", "queries": 30, "safe_edits": 2, "exhausted": True},
    "L": {"outcome": "failed", "queries": 30, "safe_edits": 2, "unguided": True},  # only labels to follow
    "0": {"outcome": "failed", "safe_edits": 2, "exhausted": True, "unguided": True},  # no word has an edit
    "W": {"outcome": "skipped", "correct": False},  # wrong from the start
    "E": {"outcome": "error", "note": "PRIVATE error"},
    "N": {"outcome": "not_applicable", "note": "PRIVATE reason"},
}


def row(defense, cells, **facts):
    """`cells` maps each attack to a string with one of LETTERS per example. A lone string is textfooler's."""
    return {
        "dataset": "sst2",
        "defense": defense,
        "seed": 0,
        "plugin": defense,
        "settings": {},
        "training": {"epochs": 3},
        "sweep": None,
        "trained_against": None,
        "train_seconds": 12.0,
        "weights": f"{defense}-{facts.get('seed', 0)}",
        "victim": {"path": "/home/someone/PRIVATE/model", "code": "code"},
        "inputs": "inputs",
        "audit": {},
        "cells": {"textfooler": cells} if isinstance(cells, str) else cells,
    } | facts


def write_run(
    folder, rows, texts=(ORIGINAL, ADVERSARIAL), meaning=False, failure=None, dataset=None, **facts
):
    examples = max((len(letters) for entry in rows for letters in entry["cells"].values()), default=0)
    dataset_facts = {
        "labels": ["negative", "positive"],
        "examples": examples,
        "digest": "sample",
        "train_rows": 8000,
        "train_digest": "train",
        "max_length": 128,
        "editable": "sentence",
        "model": {"name": "all-MiniLM-L6-v2", "digest": "model"},
        "synonym_coverage": 0.7,
        "notes": [],
    } | (dataset or {})
    stored = [
        entry
        | {
            "cells": {
                attack: _write_cell(folder, f"{place}-{column}", letters, texts, meaning)
                | {"failure": failure}
                for column, (attack, letters) in enumerate(entry["cells"].items())
            }
        }
        for place, entry in enumerate(rows)
    ]
    manifest = {
        "grid": "cpu",
        "command": "bench run --grid cpu",
        "hardware": "2 CPU cores",
        "split": "test",
        "precision": {"training": "bfloat16", "search": "float32"},
        "baseline": "finetune",
        "clean_margin": 5.0,
        "published_tables": [],
        "protocol": STANDARD,
        "resources": {"synonyms": {"name": "neighbors.json.gz", "digest": "synonyms"}},
        "datasets": {entry["dataset"]: dataset_facts for entry in rows},
        "attacks": {name: attack(name) for entry in rows for name in entry["cells"]},
        "rows": stored,
    }
    store.write_text(folder / MANIFEST, as_json(manifest | facts))
    return folder


def attack(name, **facts):
    return {
        "plugin": None if name == "transfer" else name,
        "settings": {},
        "digest": name,
        "notes": [],
    } | facts


def report(folder, rows, **facts):
    """The frame by defense, and the Markdown."""
    frame = write_report(load_results([write_run(folder, rows, **facts)]), folder)
    return frame.set_index("defense"), (folder / "leaderboard.md").read_text(encoding="utf-8")


def _write_cell(folder, key, letters, texts, meaning):
    cell = {"shards": [f"{key}-never-written"], "digests": [], "meaning": []}
    for start in range(0, len(letters), SHARD_SIZE):
        part = list(enumerate(letters))[start : start + SHARD_SIZE]
        records = [_record(place, letter, texts) for place, letter in part]
        cell["shards"].append(f"{key}-{start}")
        store.write_text(result_path(folder, cell["shards"][-1]), as_json({"records": records}))
        if meaning:
            verdicts = [{"example_id": 3 * place, "contradicts": x == "C"} for place, x in part if x in "SC"]
            cell["meaning"].append(f"{key}-{start}-meaning")
            store.write_text(result_path(folder, cell["meaning"][-1]), as_json({"records": verdicts}))
    return cell


def _record(place, letter, texts):
    return {
        "example_id": 3 * place,
        "label": place % 2,
        "original": texts[0],
        "adversarial": texts[1] if letter in "SCO" else None,
        "correct": True,
        "queries": 1,
        "words": 4,
        "words_changed": 0,
        "similarity": None,
        "out_of_queries": False,
        "unguided": False,
        "note": None,
    } | LETTERS[letter]
