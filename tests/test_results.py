"""The published results, which are also the stored files that every later version must open."""

import pytest
from helpers import ROOT

from bench.metrics.ranking import make_boards
from bench.render import document
from bench.render.markdown import render_markdown
from bench.reporting.results import load_results

PUBLISHED = sorted(path.parent for path in ROOT.glob("results/*/summary.json"))


def without_pictures(markdown):
    return [block for block in markdown.split("\n\n") if not block.startswith("![")]


@pytest.mark.parametrize("folder", PUBLISHED, ids=lambda folder: folder.name)
def test_a_published_leaderboard_follows_from_its_summary(folder):
    results = load_results([folder])
    sections = document.sections(results, make_boards(results), draw=lambda board: [])
    rebuilt = render_markdown(document.title(results), sections, "figures")
    assert without_pictures(rebuilt) == without_pictures((folder / "leaderboard.md").read_text("utf-8"))
    assert all(cell.failure is None for row in results.rows for cell in row.cells.values())
