"""What the figures share: panels, line styles, a legend and the PNG file."""

import io
import math
import re
import textwrap
import warnings
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .. import store
from ..printing import printable
from .content import Picture

SIGNATURE = "robust-text-bench report"
MARKERS = "osD^vP*"  # seven of them and ten colours give seventy different lines
PANELS_PER_ROW = 3
PANEL_INCHES = 3.3
LEGEND_LINE_INCHES = 0.22


def style(index: int) -> dict[str, Any]:
    return {"color": f"C{index % 10}", "marker": MARKERS[index % len(MARKERS)], "markersize": 5}


def literal(text: str, width: int = 40) -> str:
    """A dollar sign would start a formula."""
    return textwrap.fill(printable(text), width, max_lines=3).replace("$", r"\$")


class Canvas:
    def __init__(self, caption: str, panel_titles: list[str], legend: list[str]) -> None:
        columns = min(len(panel_titles), 2 if len(panel_titles) == 4 else PANELS_PER_ROW)
        rows = math.ceil(len(panel_titles) / columns)
        width = max(columns, 1.5) * PANEL_INCHES + 2.5
        height = max(rows * PANEL_INCHES, len(legend) * LEGEND_LINE_INCHES) + 0.4
        self.caption = caption
        self.figure = Figure(figsize=(width, height), layout="constrained")
        self.figure.suptitle(literal(caption, 80))
        self.panels: list[Axes] = []
        for place, title in enumerate(panel_titles, 1):
            panel = self.figure.add_subplot(rows, columns, place)
            panel.set_title(literal(title), fontsize=10)
            panel.grid(alpha=0.25)
            self.panels.append(panel)
        # Labels are set afterwards, since a legend drops those that start with an underscore.
        handles = [Line2D([], [], **style(index)) for index in range(len(legend))]
        box = self.figure.legend(
            handles, ["-"] * len(legend), loc="outside right center", frameon=False, fontsize=9
        )
        for text, label in zip(box.get_texts(), legend, strict=True):
            text.set_text(literal(label))

    def picture(self, *name_parts: str) -> Picture:
        buffer = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables still show such names
            self.figure.savefig(buffer, format="png", dpi=100, metadata={"Software": SIGNATURE})
        return Picture("-".join(map(_file_safe, name_parts)) + ".png", self.caption, buffer.getvalue())


def is_report_figure(path: Path) -> bool:
    """Tells the report's own pictures from others that share their folder."""
    with path.open("rb") as stream:
        return SIGNATURE.encode() in stream.read(256)


def _file_safe(name: str) -> str:
    safe = re.sub(r"[^a-z0-9_]", "_", name.lower())[:60]
    return safe if safe == name else f"{safe}_{store.digest(name)[:6]}"
