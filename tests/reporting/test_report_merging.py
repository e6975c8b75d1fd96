import json

import pandas as pd
import pytest
from report_runs import LITERATURE, STANDARD, attack, row, write_run

import bench
from bench.errors import BenchError
from bench.reporting.results import load_results
from bench.reporting.write import write_report

pytestmark = pytest.mark.usefixtures("no_figures")


def frame_of(tmp_path, *sources):
    return write_report(load_results(sources), tmp_path / "merged").set_index("defense")


def test_a_summary_rebuilds_every_table(tmp_path):
    rows = [
        row(name, {"a": "SCFQOWE", "b": x}, seed=n)
        for name, x in [("finetune", "SSFFFWF"), ("f", "N" * 7)]
        for n in (0, 1)
    ]
    run = write_run(tmp_path / "run", rows, meaning=True)
    write_report(load_results([run]), tmp_path / "first")
    write_report(load_results([tmp_path / "first"]), tmp_path / "second")
    for name in ("leaderboard.md", "leaderboard.tex", "leaderboard.csv", "leaderboard.json", "summary.json"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
    assert b"<ins>" in (tmp_path / "first" / "report.html").read_bytes()
    assert b"<ins>" not in (tmp_path / "second" / "report.html").read_bytes()


def test_a_summary_holds_no_text_and_no_local_path(tmp_path):
    write_run(
        tmp_path,
        [row("finetune", {"a": "SOEN", "b": "S"}, settings={"table": "/home/PRIVATE/table.json"})],
        texts=("PRIVATE original", "PRIVATE adversarial"),
        failure="cannot encode 'PRIVATE original'",
        command="bench run --data-dir ../PRIVATE/data/ --out=/PRIVATE/out "
        "--plugin '/my PRIVATE/x.py' --model org/bert",
        dataset={"model": {"name": "C:\\PRIVATE\\bert", "digest": "model"}},
    )
    write_report(load_results([tmp_path]), tmp_path)
    summary = (tmp_path / "summary.json").read_text()
    assert "PRIVATE" not in summary and "--model org/bert" in summary


def test_a_new_defense_joins_published_baselines(tmp_path):
    write_report(
        load_results([write_run(tmp_path / "old", [row("finetune", "SSSF")])]), tmp_path / "published"
    )
    mine = write_run(tmp_path / "mine", [row("mine", "SFFF")])
    frame = frame_of(tmp_path, mine, tmp_path / "published" / "summary.json")
    assert frame["rank"].to_dict() == {"mine": 1, "finetune": 1}
    assert frame.loc["mine", "p_baseline"] == 0.5


def test_runs_bring_seeds_and_attacks_and_a_shared_cell_counts_once(tmp_path):
    first = write_run(tmp_path / "first", [row("finetune", {"a": "SFFF"})])
    second = write_run(
        tmp_path / "second",
        [row("finetune", {"a": "SFFF", "b": "FSFF"}), row("finetune", {"a": "SFFF", "b": "SFFF"}, seed=1)],
    )
    pd.testing.assert_frame_equal(frame_of(tmp_path, first, second, first), frame_of(tmp_path, second))


def test_a_finished_cell_replaces_an_unfinished_one(tmp_path):
    broken = write_run(tmp_path / "a", [row("finetune", "", weights=None)], dataset={"examples": 2})
    whole = write_run(tmp_path / "b", [row("finetune", "SF")])
    assert frame_of(tmp_path, broken, whole)["worst_case"].tolist() == [50]
    assert frame_of(tmp_path, whole, broken)["worst_case"].tolist() == [50]


def test_a_clean_rerun_replaces_a_cell_with_errors(tmp_path):
    errored = write_run(tmp_path / "a", [row("finetune", "SSEE")])
    clean = write_run(tmp_path / "b", [row("finetune", "SSFF")])
    for sources in (errored, clean), (clean, errored):
        assert frame_of(tmp_path, *sources).loc["finetune", ["worst_case", "errors"]].tolist() == [50, 0]


def test_a_row_whose_transfer_lacks_an_attack_is_not_ranked(tmp_path):
    sources = [
        write_run(tmp_path / "a", [row("finetune", {"a": "SF", "b": "FF", "transfer": "SF"})]),
        write_run(tmp_path / "b", [row("mine", {"a": "FF", "transfer": "FF"})]),
        write_run(tmp_path / "c", [row("mine", {"b": "FF"})]),
    ]
    assert frame_of(tmp_path, *sources)["unranked"].dropna().to_dict() == {"mine": "fewer attacks"}


def test_a_row_that_faced_fewer_attacks_is_not_ranked(tmp_path):
    full = write_run(tmp_path / "a", [row("finetune", {"a": "SF", "b": "FS"})])
    partial = write_run(tmp_path / "b", [row("mine", {"a": "FF"})])
    assert frame_of(tmp_path, full, partial)["rank"].dropna().to_dict() == {"finetune": 1}


@pytest.mark.parametrize(
    ("row_facts", "run_facts", "named"),
    [
        ({}, {"protocol": LITERATURE}, "protocol's name"),
        ({}, {"protocol": STANDARD | {"max_queries": 9}}, "protocol's max_queries"),
        ({}, {"split": "dev"}, "split"),
        ({}, {"resources": {"synonyms": {"name": "x", "digest": "other"}}}, "resource 'synonyms'"),
        ({}, {"dataset": {"digest": "other"}}, "sampled texts or labels of sst2"),
        ({}, {"dataset": {"train_digest": "other"}}, "training data of sst2"),
        ({}, {"dataset": {"model": {"name": "x", "digest": "other"}}}, "base model of sst2"),
        ({}, {"attacks": {"textfooler": attack("textfooler", digest="other")}}, "attack 'textfooler'"),
        ({"weights": "other"}, {}, "weights of 'finetune' on sst2, seed 0"),
        ({"victim": {"code": "other"}}, {}, "code of 'finetune'"),
        ({"seed": 1, "victim": {"code": "other"}}, {}, "code of 'finetune'"),
        ({"inputs": "other"}, {}, "label map or training attack of 'finetune'"),
        ({"seed": 1, "settings": {"rank": 9}}, {}, "settings of 'finetune'"),
    ],
)
def test_runs_that_differ_are_refused(tmp_path, row_facts, run_facts, named):
    first = write_run(tmp_path / "a", [row("finetune", "SF")])
    second = write_run(tmp_path / "b", [row("finetune", "SF", **row_facts)], **run_facts)
    with pytest.raises(BenchError, match=named):
        load_results([first, second])


@pytest.mark.parametrize("off", [None, False, 0])
def test_a_newer_limit_stops_a_merge_only_when_it_is_on(tmp_path, off):
    older = write_run(tmp_path / "older", [row("finetune", "SF")])
    unused = write_run(tmp_path / "off", [row("mine", "SF")], protocol=STANDARD | {"keep_names": off})
    used = write_run(tmp_path / "on", [row("mine", "SF")], protocol=STANDARD | {"keep_names": True})
    assert len(load_results([older, unused]).rows) == len(load_results([unused, older]).rows) == 2
    for sources in [older, used], [used, older], [unused, used]:
        with pytest.raises(BenchError, match="protocol's keep_names"):
            load_results(sources)


def test_a_refusal_leads_with_the_readable_difference_and_gives_a_fix_for_weights(tmp_path):
    first = write_run(tmp_path / "a", [row("finetune", "SF")], attacks={"textfooler": attack("a" * 24)})
    second = write_run(tmp_path / "b", [row("finetune", "SFF")], attacks={"textfooler": attack("b" * 24)})
    with pytest.raises(BenchError, match=r"in the number of examples of sst2 \(3, against 2\); the code"):
        load_results([first, second])
    third = write_run(
        tmp_path / "c", [row("finetune", "SFF", weights="x")], attacks={"textfooler": attack("b" * 24)}
    )
    with pytest.raises(BenchError, match="without that row"):
        load_results([second, third])


def test_a_summary_is_not_taken_for_a_run(tmp_path):
    write_report(load_results([write_run(tmp_path / "run", [row("finetune", "SF")])]), tmp_path / "out")
    with pytest.raises(BenchError, match="only `bench report`"):
        bench.verify(tmp_path / "out")


def test_sources_that_are_not_results_are_named(tmp_path):
    write_report(load_results([write_run(tmp_path / "run", [row("finetune", "SF")])]), tmp_path / "out")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    summary["rows"][0]["cells"]["textfooler"]["outcome"] = "1"
    (tmp_path / "cut.json").write_text(json.dumps(summary))
    problems = {
        "": "holds neither",
        "gone": "does not exist",
        "out/leaderboard.json": "not a summary",
        "cut.json": "not a valid",
    }
    for name, problem in problems.items():
        with pytest.raises(BenchError, match=problem):
            load_results([tmp_path / name])
