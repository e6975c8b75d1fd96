import pandas as pd
import pytest
from report_runs import LITERATURE, attack, report, row, write_run
from scipy import stats

from bench.errors import BenchError
from bench.reporting.results import load_results
from bench.reporting.write import write_report

pytestmark = pytest.mark.usefixtures("no_figures")


def line_of(markdown, defense):
    return next(line for line in markdown.splitlines() if line.startswith("|") and f" {defense} " in line)


def test_the_metrics_of_ten_examples(tmp_path):
    frame, markdown = report(tmp_path, [row("finetune", "WWSSSSFFQO")])
    expected = {
        "accuracy": 40,
        "success_rate": 50,
        "queries": 20,
        "words_changed": 25,
        "similarity": 0.9,
        "out_of_queries": 12.5,
        "overruled": 12.5,
    }
    assert {name: frame.loc["finetune", f"textfooler_{name}"] for name in expected} == pytest.approx(expected)
    assert frame.loc["finetune", "clean"] == 80
    assert "40.0 (16.8–68.7)" in markdown and "compares checkpoints" not in markdown  # a lone row


def test_no_success_rate_when_nothing_was_right(tmp_path):
    frame, markdown = report(tmp_path, [row("finetune", "W" * 10)])
    assert pd.isna(frame.loc["finetune", "textfooler_success_rate"])
    assert line_of(markdown.split("### Attacks")[1], "finetune").split("|")[4].strip() == "n/a"


def test_an_error_stays_in_the_denominator_and_marks_its_row(tmp_path):
    frame, markdown = report(tmp_path, [row("finetune", "FFEE")])
    assert frame.loc["finetune", ["textfooler_accuracy", "worst_case", "errors"]].tolist() == [50, 50, 2]
    assert "finetune (errors): " in markdown


def test_rows_are_ranked_by_the_worst_case_of_each_example(tmp_path):
    rows = [
        row("finetune", {"textfooler": "SFFF", "textbugger": "FSFF", "transfer": "FFSF"}),
        row("freelb", {"textfooler": "SSFF", "textbugger": "SSFF", "transfer": "SSFF"}),
    ]
    frame, markdown = report(tmp_path, rows)
    assert frame["worst_case"].to_dict() == {"freelb": 50, "finetune": 25}
    assert frame["rank"].tolist() == [1, 1] and "compares checkpoints and not methods" in markdown
    assert "50.0 (" in line_of(markdown, "freelb") and "**" not in line_of(markdown, "freelb")


def test_the_literature_protocol_has_no_worst_case_but_tests_each_attack(tmp_path):
    rows = [row("finetune", "S" * 10), row("freelb", "F" * 10)]
    frame, markdown = report(tmp_path, rows, protocol=LITERATURE)
    assert frame["rank"].isna().all() and frame["worst_case"].isna().all() and "Worst case" not in markdown
    assert frame.loc["freelb", "textfooler_p_baseline"] == pytest.approx(stats.binomtest(0, 10).pvalue)


@pytest.mark.parametrize("facts", [{}, {"protocol": LITERATURE}])
def test_a_constant_classifier_is_neither_ranked_nor_bolded(tmp_path, facts):
    rows = [row("finetune", "S" * 19 + "F"), row("constant", "FW" * 10), row("edge", "W" + "S" * 19)]
    frame, markdown = report(tmp_path, rows, **facts)
    assert frame["unranked"].dropna().to_dict() == {"constant": "low clean accuracy"}
    assert "**" not in line_of(markdown, "constant")
    assert "near one label" in frame.loc["constant", "flags"]


def test_one_collapsed_seed_is_flagged_though_the_mean_looks_fine(tmp_path):
    rows = [row("finetune", "S" * 20, seed=seed) for seed in (0, 1)] + [row("finetune", "FW" * 10, seed=7)]
    frame, markdown = report(tmp_path, rows)
    assert frame.loc["finetune", "clean"] > 80 and frame.loc["finetune", "flags"] == "near one label"
    assert "50.0% with seed 7" in markdown


def test_without_the_baseline_the_margin_is_from_the_best_row(tmp_path):
    frame, markdown = report(tmp_path, [row("pgd", "SSSF"), row("weak", "WFFF")])
    assert frame["rank"].dropna().to_dict() == {"pgd": 1}
    assert "within 5 points of the best" in markdown
    results = load_results([tmp_path])
    assert write_report(results, tmp_path, baseline="weak")["rank"].tolist() == [1, 1]
    with pytest.raises(BenchError, match="did you mean 'weak'"):
        write_report(results, tmp_path, baseline="week")


def test_an_attack_that_cannot_apply_is_not_survived_and_costs_the_rank(tmp_path):
    rows = [
        row("finetune", {"textfooler": "SSSF", "gbda": "SSFF"}),
        row("function", {"textfooler": "FFFS", "gbda": "NNNN"}),
        row("partly", {"textfooler": "FFFF", "gbda": "NNNF"}),
    ]
    frame, markdown = report(tmp_path, rows)
    assert pd.isna(frame.loc["function", "gbda_accuracy"]) and "not applicable" in line_of(
        markdown, "function"
    )
    assert frame["unranked"].dropna().to_dict() == {"function": "fewer attacks"}
    assert "**75.0 (" not in line_of(markdown, "function")
    assert frame.loc["partly", "worst_case"] == 25


def test_an_incomplete_cell_shows_its_failure_and_no_number(tmp_path):
    rows = [row("finetune", {"a": "SSSF", "b": "SSSF"}), row("pgd", {"a": "FFFF", "b": "FF"})]
    frame, markdown = report(tmp_path, rows, failure="worker died")
    assert frame.loc["pgd", ["b_accuracy", "worst_case", "rank"]].isna().all()
    assert "incomplete" in line_of(markdown, "pgd") and "2 of 4 records: worker died" in markdown


@pytest.mark.parametrize(
    ("letters", "cause"),
    [
        ("OOOOOOOOOF", "the referee overruled its text on 9 of 10"),
        ("QQQQQQFFFS", "ran out of queries on 6 of 10"),
        ("QQQOOOFFFS", "overruled its text or it ran out of queries"),
        ("UUUFSSSSSS", "no score to follow"),
    ],
)
def test_a_search_that_was_none_shows_no_plain_number_and_earns_no_rank(tmp_path, letters, cause):
    frame, markdown = report(tmp_path, [row("finetune", "F" + "S" * 9), row("mine", letters)])
    assert frame["rank"].dropna().to_dict() == {"finetune": 1} and cause in markdown
    assert frame.loc["mine", ["textfooler_accuracy", "worst_case"]].isna().all()
    limit = 100 - 10 * letters.count("S")
    assert frame.loc["mine", "worst_case_at_most"] == limit
    assert line_of(markdown, "mine").count(f"≤ {limit}.0") == 2 and "Paired tests" not in markdown


def test_a_few_such_examples_leave_the_number(tmp_path):
    frame, _ = report(tmp_path, [row("finetune", "U" + "S" * 19), row("mine", "OOOOOO" + "F" * 14)])
    assert frame["worst_case"].tolist() == [100, 5] and frame["flags"].tolist() == ["overruled", ""]


def test_a_row_with_no_audit_is_flagged_and_not_ranked(tmp_path):
    frame, _ = report(tmp_path, [row("finetune", "SF"), row("mine", "FF", audit=None)])
    assert frame["rank"].dropna().to_dict() == {"finetune": 1} and frame.loc["mine", "flags"] == "not audited"


def test_a_damaged_shard_costs_only_its_cell(tmp_path):
    write_run(tmp_path, [row("finetune", "SF"), row("pgd", "FF")])
    (tmp_path / "records" / "1-0-0.json").write_text('{"format": 1, "rec')
    frame = write_report(load_results([tmp_path]), tmp_path)
    assert frame["textfooler_status"].tolist() == ["complete", "incomplete"]
    assert "1-0-0.json is damaged" in (tmp_path / "leaderboard.md").read_text(encoding="utf-8")


def test_ties_and_corrected_p_values(tmp_path):
    rows = [
        row(name, "F" * kept + "S" * (40 - kept)) for name, kept in [("finetune", 5), ("a", 20), ("b", 22)]
    ]
    frame, markdown = report(tmp_path, rows)
    assert frame["tied_with_next"].dropna().to_dict() == {"b": True, "a": False}
    assert frame.loc["b", "p_baseline"] == pytest.approx(3 * stats.binomtest(0, 17).pvalue)
    assert frame.loc["a", "p_baseline"] == pytest.approx(2 * stats.binomtest(0, 15).pvalue)
    assert frame["rank"].to_dict() == {"b": 1, "a": 1, "finetune": 3} and "**" not in markdown


def test_ties_do_not_chain_into_one_rank(tmp_path):
    kept = {"a": 30, "b": 26, "c": 22, "d": 18, "e": 14, "finetune": 0}
    frame, _ = report(tmp_path, [row(name, "F" * count + "S" * (40 - count)) for name, count in kept.items()])
    assert frame["tied_with_next"].dropna().tolist() == [True] * 4 + [False]
    assert frame["rank"].tolist() == [1, 1, 3, 3, 5, 6]


def test_several_seeds_give_the_mean_and_spread(tmp_path):
    frame, markdown = report(
        tmp_path, [row("finetune", x, seed=n) for n, x in enumerate(["FSSS", "FFSS", "FFFS"])]
    )
    assert frame.loc["finetune", ["seeds", "worst_case", "worst_case_sd"]].tolist() == [3, 50, 25]
    assert "50.0 ± 25.0" in markdown and "checkpoints" not in markdown


def test_the_overall_ranking_needs_a_rank_on_every_dataset(tmp_path):
    rows = [row("finetune", "FSSS" * 20), row("pgd", "SSSS" * 20), row("lone", "FFFF" * 20)]
    rows += [row("finetune", "FSSS" * 20, dataset="imdb"), row("pgd", "FFFF" * 20, dataset="imdb")]
    overall = report(tmp_path, rows)[1].split("## sst2")[0]
    assert [line_of(overall, name).split("|")[1].strip() for name in ("pgd", "finetune", "lone")] == [
        "1",
        "2",
        "–",
    ]
    assert "**50.0 (" in line_of(overall, "pgd")


def test_the_meaning_check_excuses_only_examples_that_no_other_attack_broke(tmp_path):
    frame, markdown = report(tmp_path, [row("finetune", {"a": "CCSF", "b": "FSFF"})], meaning=True)
    assert frame.loc["finetune", ["worst_case", "worst_case_without_contradictions"]].tolist() == [25, 50]
    assert frame.loc["finetune", "a_contradicting"] == pytest.approx(200 / 3)
    assert "Contradicting" in markdown


def test_accuracy_per_class(tmp_path):
    markdown = report(tmp_path, [row("finetune", "FSFW")])[1]
    figures = {
        name: [cell.split()[0] for cell in line_of(markdown, name).split("|")[3:6]]
        for name in ("negative", "positive")
    }
    assert figures == {"negative": ["2", "100.0", "100.0"], "positive": ["2", "50.0", "0.0"]}


@pytest.mark.parametrize(
    ("row_facts", "run_facts", "expected"),
    [
        ({"audit": {"random": False, "tied_share": 0.02, "vanishing_share": None}}, {}, ""),
        ({"audit": {"saturated_share": 0.9}}, {}, ""),
        ({"audit": {"saturated_share": 0.9}}, {"protocol": LITERATURE}, "saturated scores"),
        ({"audit": {"tied_share": 0.8}}, {}, "tied scores"),
        ({"audit": {"vanishing_share": 0.8}}, {}, "vanishing gradients"),
        ({"audit": {"random": True}}, {}, "random outputs"),
        ({"trained_against": "textfooler"}, {}, "trained on attack"),
        ({"trained_against": "textbugger"}, {}, ""),
        ({"cells": {"textfooler": "FFFS", "transfer": "FSSS"}}, {}, "transfer is stronger"),
        ({}, {"dataset": {"synonym_coverage": 0.05}}, "few synonyms"),
    ],
)
def test_flags(tmp_path, row_facts, run_facts, expected):
    entry = row("finetune", {"textfooler": "FSSS", "transfer": "FFFS"}) | row_facts
    frame, markdown = report(tmp_path, [entry], **run_facts)
    assert frame.loc["finetune", "flags"] == expected
    assert (f"({expected}):" in markdown) == bool(expected)


def test_the_set_up_is_stated(tmp_path):
    attacks = {"textfooler": attack("textfooler", settings={"candidates": 50}, notes=["No tagger."])}
    markdown = report(
        tmp_path, [row("finetune", "SF")], attacks=attacks, dataset={"notes": ["Model-labelled."]}
    )[1]
    stated = [
        "standard v1",
        "neighbors.json.gz",
        "candidates 50",
        "No tagger.",
        "Model-labelled.",
        "epochs 3",
    ]
    stated += ["bfloat16 for training", "bench run --grid cpu", "2 CPU cores"]
    assert [fact for fact in stated if fact not in markdown] == []


def test_published_figures_stand_beside_ours(tmp_path):
    rows = [
        row("finetune", {"textfooler-loose": "SSSF"}, dataset="ag_news"),
        row("subspace_2layer_r5", "SSFF"),
    ]
    markdown = report(tmp_path, rows, protocol=LITERATURE, published_tables=[1, 2, 4])[1]
    published = markdown.split("## Published figures")[1]
    assert [cell.split()[0] for cell in line_of(published, "finetune").split("|")[1:-1]] == [
        *("ag_news", "finetune", "textfooler-loose", "100.0", "94.7", "25.0", "4.1", "15.0", "412.9")
    ]
    assert " 31.1 " in line_of(published, "subspace_2layer_r5")
    assert (
        "all-MiniLM-L6-v2" in line_of(published, "BERT-base") and "Table 2 of the paper has no" in published
    )
