"""Writes every file of a report."""

from pathlib import Path

import pandas as pd

from .. import store
from ..metrics.frame import leaderboard_frame
from ..metrics.ranking import make_boards, with_baseline
from ..records.json_file import SUMMARY
from ..records.loaded import Results
from ..records.summary import write_summary
from ..render import document
from ..render.canvas import is_report_figure
from ..render.content import Picture
from ..render.data_files import frame_csv, frame_json
from ..render.figures import draw_figures
from ..render.latex import render_latex
from ..render.markdown import render_markdown
from ..render.page import render_page
from ..render.papers import display_names

FIGURES = "figures"


def write_report(results: Results, out: Path, baseline: str | None = None) -> pd.DataFrame:
    """Writes every file into `out`, and gives the leaderboard. `baseline` replaces the grid's own."""
    results, out = with_baseline(results, baseline), Path(out)
    boards = make_boards(results)
    title, sections = document.title(results), document.sections(results, boards, draw_figures)
    frame = leaderboard_frame(results, boards)

    _replace_figures(out / FIGURES, [picture for section in sections for picture in section.pictures])
    store.write_text(out / "leaderboard.md", render_markdown(title, sections, FIGURES))
    store.write_text(out / "leaderboard.tex", render_latex(sections, display_names(results)))
    store.write_text(out / "leaderboard.csv", frame_csv(frame))
    store.write_text(out / "leaderboard.json", frame_json(frame, results))
    write_summary(results, out / SUMMARY)
    store.write_text(out / "report.html", render_page(title, sections, results))
    return frame


def _replace_figures(folder: Path, pictures: list[Picture]) -> None:
    for picture in pictures:
        store.write_bytes(folder / picture.file_name, picture.png)
    current = {picture.file_name for picture in pictures}
    for path in folder.glob("*.png"):
        if path.name not in current and path.is_file() and is_report_figure(path):
            path.unlink()
