"""Results change only with their version, and what an earlier release stored still opens."""

import io
import json

import golden
import pandas as pd
import pytest
from helpers import ROOT

import bench
from bench.planning.describe import describe_run
from bench.planning.plan import Plan
from bench.records.shards import Precision
from bench.render.data_files import export_records
from bench.reporting.results import load_results
from bench.request import Request
from bench.resources.finder import Finder


@pytest.fixture
def released(request, tmp_path, monkeypatch):
    monkeypatch.chdir(golden.unpack(getattr(request, "param", "ef604e8"), tmp_path))
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    return tmp_path


@pytest.mark.parametrize("part", golden.VERSIONS)
def test_results_change_only_with_their_version(released, part):
    stored = json.loads((golden.STORED / "golden.json").read_text())[part]
    found = getattr(golden, part)(released)
    advice = f"raise {' and '.join(golden.VERSIONS[part])} if this is meant, then run python tests/golden.py"
    assert not golden.differences(part, stored["results"], found), advice
    assert (stored["versions"], stored["results"].keys()) == (golden.versions(part), found.keys()), advice


@pytest.mark.parametrize("released", ["ef604e8", "c0cabc3"], indirect=True)
def test_a_released_run_reports_exports_verifies_and_saves(released):
    columns = ["defense", "clean", "worst_case", "textfooler_queries", "transfer_accuracy"]
    expected = pd.read_csv(released / "leaderboard.csv")[columns].set_index("defense")
    for source in released / "run", released / "summary.json":
        table = bench.report(source, out=released / "again")
        table["worst_case"] = table["worst_case"].fillna(table["worst_case_at_most"])
        pd.testing.assert_frame_equal(table[columns].set_index("defense"), expected, check_like=True)

    export_records(released / "run", lines := io.StringIO())
    before = map(json.loads, (released / "export.jsonl").read_text().splitlines())
    added = {"unguided": None, "predicted": None, "threat": "rewrite"}
    added |= {"safe_edits": 0, "exhausted": False, "unjudged": False, "findings": None}
    assert list(map(json.loads, lines.getvalue().splitlines())) == [added | each for each in before]

    verified = bench.verify(released / "run")
    assert verified["replayed"].sum() > 10 and not verified["problems"].sum()
    bench.load_defense(released / "run", "subspace").save_pretrained(released / "saved")


def test_version_1_of_standard_does_not_merge_with_version_2(released):
    bench.run("tiny.toml", defenses=["pgd"], workers=0, out="new")
    with pytest.raises(bench.BenchError, match=r"protocol's version \(2, against 1\)"):
        bench.report("summary.json", "new", out="merged")


def test_todays_code_can_add_rows_to_a_published_table(shared_data, tmp_path):
    grid, name = ROOT / "results/grids/sst2-literature.toml", "sst2-literature"
    synonyms = shared_data / "counter-fitted" / "neighbors.json.gz"
    options = {"synonyms": synonyms, "defenses": ["svd-projection"], "meaning_check": False}
    grid = Request.for_grid(grid, options).grid
    manifest = describe_run(Plan(grid, Finder(tmp_path, shared_data), Precision()), "", "")
    manifest.write(tmp_path)
    assert load_results([ROOT / "results" / name, tmp_path]).rows[-1].defense == "svd-projection"
