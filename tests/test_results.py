"""The published results, which are also the stored files that every later version must open."""

import pytest
from helpers import ROOT

from bench.metrics.ranking import make_boards
from bench.render import document
from bench.render.markdown import render_markdown
from bench.reporting.results import load_results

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
