"""Planted fakes, the logit-scaling control, transfer, the meaning check and replay."""

import os
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import bench_command, demo_examples, write

import bench
from bench import store
from bench.contract.tiny import write_tiny_nli
from bench.models.classifier import Classifier
from bench.records.json_file import MANIFEST, as_json, read_json
from bench.records.shards import result_path
from bench.resources.builtin.nli import Reader

FAKES = """
import numpy as np
from bench import Defense, register_defense

class Finetuned(Defense):
    starts_from_finetune = True

    def train(self, training):
        return training.finetuned()

@register_defense("noise")
class Noise(Finetuned):
    def predict(self, model, texts, rng):
        return model.logits(texts) + 0.5 * np.random.randn(len(texts), 2)

@register_defense("dropout")
class Dropout(Finetuned):
    def predict(self, model, texts, rng):
        return model.train().logits(texts)

@register_defense("rounded")
class Rounded(Finetuned):
    def predict(self, model, texts, rng):
        return np.eye(2)[model.logits(texts).argmax(1)]

@register_defense("constant")
class Constant(Finetuned):
    def train(self, training):
        model = training.finetuned()
        model.head.weight.data.zero_()
        return model
"""


def test_planted_fakes_are_caught(run_tiny, tmp_path):
    defenses = ["finetune", "noise", "dropout", "rounded", "constant"]
    plugins = [write(tmp_path / "fakes.py", FAKES)]
    run = run_tiny(plugins=plugins, defenses=defenses, examples=100, settings={"grid.transfer": True})
    table = run.table.set_index("defense")
    flags = table["flags"].to_dict()
    assert not flags["finetune"]
    assert "random outputs" in flags["noise"] and "random outputs" in flags["dropout"]
    assert "tied scores" in flags["rounded"]
    assert "near one label" in flags["constant"] and "vanishing gradients" in flags["constant"]
    assert table["rank"].isna().to_dict()["constant"]
    assert table.loc["rounded", "unranked"] == "inconclusive"
    assert table.loc["rounded", "worst_case_at_most"] < table.loc["rounded", "textfooler_at_most"]
    assert table.loc["noise", "worst_case"] <= table.loc["finetune", "worst_case"] + 5
    assert not bench.verify(tmp_path / "run", plugins=plugins)["problems"].sum()


def test_logit_scaling_gains_nothing_under_standard_and_is_flagged_under_literature(run_tiny):
    rows = ["finetune", {"plugin": "logit-scaling", "sweep": {"factor": [100, 0.01]}}]
    changes, attacks = {"grid.defenses": rows}, ["textfooler", "textbugger", "bert-attack", "gbda"]
    table = run_tiny(attacks=attacks, examples=40, settings=changes).table
    for attack in attacks:
        assert table[f"{attack}_accuracy"].nunique() == 1
    table = run_tiny(
        attacks=["textbugger"], protocol="literature", examples=40, settings=changes
    ).table.set_index("defense")
    scaled = table.loc["logit-scaling factor=100"]
    assert scaled["textbugger_at_most"] > table.loc["finetune", "textbugger_accuracy"] + 10
    assert "saturated scores" in scaled["flags"] and np.isnan(scaled["textbugger_accuracy"])


def test_a_new_row_merges_with_a_published_summary_as_if_run_together(run_tiny, tmp_path):
    changes = {"grid.transfer": True}
    together = run_tiny(tmp_path / "both", defenses=["finetune", "freelb"], settings=changes).table
    run_tiny(tmp_path / "baseline", settings=changes)
    run_tiny(tmp_path / "new", defenses=["freelb"], settings=changes)
    summary = tmp_path / "baseline" / "summary.json"
    assert bench.report(summary, tmp_path / "new").equals(together)
    assert bench.export(tmp_path / "both")["original"][0] not in summary.read_text()
    assert str(tmp_path.parent) not in summary.read_text()
    run_tiny(tmp_path / "other", protocol="literature")
    with pytest.raises(bench.BenchError, match="protocol"):
        bench.report(summary, tmp_path / "other")


def test_a_new_attack_merges_with_a_published_summary_as_if_run_together(run_tiny, tmp_path):
    options = {"defenses": ["finetune", "pgd"], "examples": 40, "settings": {"grid.transfer": True}}
    columns = ["defense", "rank", "worst_case", "transfer_accuracy", "textbugger_accuracy"]
    together = run_tiny(tmp_path / "both", attacks=["textfooler", "textbugger"], **options).table[columns]
    run_tiny(tmp_path / "published", attacks=["textfooler"], **options)
    run_tiny(tmp_path / "new", attacks=["textbugger"], **options)
    sources = tmp_path / "published" / "summary.json", tmp_path / "new"
    for order in sources, sources[::-1]:
        assert bench.report(*order, out=tmp_path / "merged")[columns].equals(together)
    assert bench.report(tmp_path / "merged", out=tmp_path / "again")[columns].equals(together)


@pytest.mark.parametrize(("verdict", "share"), [("contradiction", 100), ("entailment", 0)])
def test_the_meaning_check_reports_contradictions(run_tiny, tiny_base, tmp_path, verdict, share):
    changes = {"resources.nli": str(write_tiny_nli(tiny_base, tmp_path / "nli", verdict))}
    (row,) = run_tiny(protocol="literature", meaning_check=True, settings=changes).table.itertuples()
    assert row.textfooler_accuracy < row.clean and row.textfooler_contradicting == share


def test_a_gate_that_passes_nothing_leaves_only_the_edits_that_need_none(run_tiny, tiny_base, tmp_path):
    changes = {"resources.gate": str(write_tiny_nli(tiny_base, tmp_path / "nli", "neutral"))}
    (row,) = run_tiny(attacks=["textbugger", "gbda"], settings=changes).table.itertuples()
    assert row.textbugger_accuracy < row.clean == row.gbda_accuracy and row.gbda_overruled == 0


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_low_precision_changes_no_verdict_on_meaning(bases, precision):
    torch.manual_seed(0)
    nli = Classifier.from_base(bases["bart"], ["a", "b"], 64, "cpu").freeze()
    pairs = list(pairwise(each.fields[0] for each in demo_examples()[:81]))
    # Half of the pairs lie on each side of the boundary, and some very near it.
    nli.head.weight.mul_(5 / np.diff(nli.logits(pairs)).std())
    nli.head.bias[1] -= np.median(np.diff(nli.logits(pairs)))
    expected = nli.logits(pairs).argmax(1) == 1
    assert expected.sum() == 40
    assert (Reader(nli, 1, precision).is_likeliest(pairs) == expected).all()


@pytest.fixture
def finished(run_tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    run_tiny(defenses=["finetune", "pgd"], examples=20)
    return tmp_path / "run", read_json(tmp_path / "run" / MANIFEST)


def problems(folder):
    return " | ".join(bench.verify(folder)["problems"].sum())


def test_verify_notices_a_swapped_checkpoint(finished):
    folder, manifest = finished
    assert "0 problems" in bench_command("verify", folder)[0]
    first, second = (
        Path(os.environ["BENCH_HOME"], "models", row["victim"]["key"]) for row in manifest["rows"]
    )
    shutil.copy(second / "weights.safetensors", first)
    assert "not the one that was trained" in problems(folder)
    shutil.copytree(second, first, dirs_exist_ok=True)
    assert "not the one that was attacked" in bench_command("verify", folder, expect=1)[0]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda record: {"adversarial": record["original"] + " "}, "does not fool"),
        (lambda record: {"outcome": "failed"}, "not recorded as a success"),
        (lambda record: {"label": 1 - record["label"]}, "not the run's sample"),
    ],
)
def test_verify_notices_an_edited_record_even_with_its_checksums_redone(finished, edit, expected):
    folder, manifest = finished
    cell = manifest["rows"][0]["cells"]["textfooler"]
    path = result_path(folder, cell["shards"][0])
    shard = read_json(path)
    record = next(record for record in shard["records"] if record["outcome"] == "success")
    record |= edit(record)
    path.write_text(as_json(shard))
    assert "changed after it was written" in problems(folder)
    shard["digest"] = cell["digests"][0] = store.digest(shard["records"])
    path.write_text(as_json(shard))
    store.write_text(folder / MANIFEST, as_json(manifest))
    assert expected in problems(folder)
