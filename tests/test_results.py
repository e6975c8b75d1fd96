"""The published results, which are also the stored files that every later version must open."""

import json
import re
from statistics import fmean

import pytest
from helpers import ROOT

from bench.metrics.ranking import make_boards
from bench.render import document
from bench.render.markdown import render_markdown
from bench.reporting.results import load_results
from results import pages

PUBLISHED = sorted(path.parent for path in ROOT.glob("results/*/summary.json"))


def without_pictures(markdown):
    """Or the line that says when the report was written."""
    return [line for line in markdown.splitlines() if line and not line.startswith(("![", "- This report"))]


@pytest.mark.parametrize("folder", PUBLISHED, ids=lambda folder: folder.name)
def test_a_published_leaderboard_follows_from_its_summary(folder):
    results = load_results([folder])
    sections = document.sections(results, make_boards(results), draw=lambda boards: [])
    rebuilt = render_markdown(document.title(results), sections, "figures")
    assert without_pictures(rebuilt) == without_pictures((folder / "leaderboard.md").read_text("utf-8"))
    assert all(cell.failure is None for row in results.rows for cell in row.cells.values())


def test_the_verdict_and_the_readme_follow_from_the_summaries():
    for path, text in pages.pages().items():
        assert path.read_text("utf-8") == text, "run python results/pages.py"


@pytest.mark.parametrize("name", ["README.md", "results/templates/readme.md", "results/templates/verdict.md"])
def test_no_figure_is_written_by_hand(name):
    computed = r"<!-- From.*<!-- End -->|\{\{.*?\}\}|\{%.*?%\}"
    words = re.sub(computed, "", (ROOT / name).read_text("utf-8"), flags=re.DOTALL)
    versions_and_rules = {"3.14", "3.15", "95%", "30%"}
    assert set(re.findall(r"\d+[.,]\d+|\d+%", words)) <= versions_and_rules


def test_a_sentence_that_the_results_contradict_stops_the_pages(monkeypatch):
    monkeypatch.setattr(pages.Published, "is_exact", lambda *_: False)
    with pytest.raises(ValueError, match="no longer bear out"):
        pages.pages()


@pytest.mark.parametrize("table", ["sst2", "sst2-bert", "ag_news"])
@pytest.mark.parametrize("defense", ["finetune", "freelb", "subspace", "trades"])
def test_the_pages_agree_with_the_raw_summary(table, defense):
    """Counted from the stored digits, with none of the harness's metrics."""
    summary = json.loads((ROOT / "results" / table / "summary.json").read_text())
    lines = (ROOT / "results/verdict.md").read_text("utf-8").splitlines()
    shares = []
    for attack, edits in ("auto-synonym", 0), ("auto-synonym", 1), ("auto-synonym", 2), ("auto-typo", 1):
        cells = [row["cells"][attack] for row in summary["rows"] if row["defense"] == defense]
        ends = [end for cell in cells for end in zip(cell["outcome"], cell["words_changed"], strict=True)]
        shares.append(fmean(outcome == "1" or (outcome == "0" and count > edits) for outcome, count in ends))
    assert f"| `{defense}` | {' | '.join(f'{100 * each:.1f}' for each in shares)} |" in lines


@pytest.mark.parametrize("table", ["sst2", "sst2-bert", "ag_news"])
@pytest.mark.parametrize("measure", ["synonym, 2 edits", "typo, 1 edit"])
def test_the_verdict_gives_the_p_of_the_report_that_it_links(table, measure):
    report = (ROOT / "results" / table / "leaderboard.md").read_text("utf-8")
    lead, p = re.search(rf"\| subspace +\| finetune +\| {measure} +\| +(.+?) \| +(\S+) \|", report).groups()
    assert f"| {lead} | {p} |" in (ROOT / "results/verdict.md").read_text("utf-8")
