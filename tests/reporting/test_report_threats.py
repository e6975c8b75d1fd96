"""The tables of finite threat models."""

import re

import pandas as pd
import pytest
from report_runs import attack, report, row

from bench.render.terminal import print_leaderboard
from bench.reporting.results import load_results

pytestmark = pytest.mark.usefixtures("no_figures")
FACTS = {
    "threats": {"synonym": {"digest": "d", "ranked_at": 2, "description": "Swaps."}},
    "attacks": {"auto-synonym": attack("auto-synonym", threat="synonym"), "textfooler": attack("textfooler")},
}


def exact_report(folder, **letters):
    rows = [
        row(name, {"auto-synonym": each, "textfooler": "F" * len(each)}) for name, each in letters.items()
    ]
    frame, markdown = report(folder, rows, **FACTS)
    lines = [line for line in markdown.split("###")[1].splitlines() if line.startswith("|")]
    return frame, [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "---" not in line]


def test_a_figure_is_called_exact_only_if_it_is(tmp_path):
    frame, table = exact_report(tmp_path, finetune="W11223PPXE")
    assert table[0][3:] == ["1 edit, exact", "2 edits, exact", "At the limit"]
    assert table[1][2:] == ["90.0", "60.0", "40.0 (16–69)", "10.0 to 30.0"]
    assert frame.loc["finetune", ["synonym_exact", "synonym_proved_2", "synonym_unbroken_all"]].tolist() == [
        True,
        40,
        30,
    ]
    frame, table = exact_report(tmp_path / "other", finetune="W11223PPXE", pgd="W11223PHHE")
    assert table[0][4] == "2 edits" and [line[4].split(" (")[0] for line in table[1:]] == [
        "40.0 exact",
        "20.0 to 40.0",
    ]
    assert frame["synonym_exact"].tolist() == [True, False]
    assert (
        load_results([tmp_path / "summary.json"]).rows[0].cells["auto-synonym"].outcomes["safe_edits"].sum()
        == 10
    )


@pytest.mark.parametrize(
    ("letters", "edits", "name"),
    [("W1HH", 1, "1 edit"), ("W12H", 2, "2 edits"), ("W1PH", 2, "2 edits"), ("W111", 2, "2 edits")],
)
def test_a_table_is_not_ranked_at_more_edits_than_a_search_reached(tmp_path, letters, edits, name):
    frame, _ = exact_report(tmp_path, finetune=letters, pgd=letters)
    markdown = (tmp_path / "leaderboard.md").read_text("utf-8")
    assert f"Ranked at {name}." in markdown and f"synonym, {name} " in markdown
    assert frame["synonym_edits"].tolist() == [edits] * 2


def test_each_threat_model_has_its_own_ranking(tmp_path):
    frame, table = exact_report(tmp_path, finetune="1" * 20, pgd="P" * 20)
    assert frame["synonym_rank"].to_dict() == {"finetune": 2, "pgd": 1} and set(frame["rank"]) == {1}
    assert table[1][4].startswith("**100.0")


def test_flat_scores_keep_their_proof_but_an_empty_word_list_proves_nothing(tmp_path):
    frame, _ = exact_report(tmp_path, finetune="12LLLLLLLL", empty="1000000000")
    assert frame.loc["finetune", ["synonym_rank", "synonym_proved_2"]].tolist() == [1, 80]
    assert pd.isna(frame.loc["empty", "synonym_rank"]) and frame.loc["empty", "synonym_proved_2"] == 0


def test_a_random_row_and_a_control_take_no_rank(tmp_path):
    cells = {"auto-synonym": "FFF1", "textfooler": "FFFS"}
    rows = [row("finetune", cells), row("noisy", cells, audit={"random": True}), row("logit-scaling", cells)]
    frame, markdown = report(tmp_path, rows, **FACTS)
    assert frame["synonym_rank"].dropna().to_dict() == {"finetune": 1}
    assert "noisy (no proof)" in markdown and "| control | logit-scaling |" in markdown


def test_the_terminal_gets_at_most_100_columns_and_latex_gets_names_and_labels(tmp_path, capsys):
    attacks = ["auto-synonym", "textfooler", "textbugger", "bert-attack", "gbda", "transfer"]
    rows = [row(name, dict.fromkeys(attacks, "F1")) for name in ("finetune", "freelb", "logit-scaling")]
    facts = FACTS | {"attacks": {name: attack(name) for name in attacks} | FACTS["attacks"]}
    markdown = report(tmp_path, rows, **facts)[1]
    print_leaderboard(load_results([tmp_path]))
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 100 and sum(line.startswith("Rank") for line in lines) == 2
    assert "Zhu et al. 2020" in markdown and "of the validation split" in markdown
    latex = (tmp_path / "leaderboard.tex").read_text()
    labels = re.findall(r"\\label\{(.*)\}", latex)
    assert len(set(labels)) == latex.count(r"\caption") and "tab:accuracy-on-sst2-synonym" in labels
    assert "& FreeLB &" in latex and "& BERT-Attack &" in latex and "& freelb &" not in latex
