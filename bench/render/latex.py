"""leaderboard.tex: tables to copy into a paper."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from ..printing import printable
from .content import Bold, Section, Table
from .escape import for_latex

SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
ROWS_PER_FLOAT = 35  # a float never breaks, so further rows would fall off the page


def render_latex(sections: list[Section], names: Mapping[str, str]) -> str:
    """`names` has what to print in place of the names of rows and attacks."""
    blocks, used = [r"% Needs \usepackage{booktabs,graphicx}."], Counter[str]()
    for section in sections:
        for table in *section.main, *section.details:
            # A table must explain itself once it is pasted elsewhere.
            notes = table.flags + table.notes + section.notes * (table in section.main)
            table = replace(table, flags=[], notes=[_with_names(note, names) for note in notes])
            for start in range(0, len(table.rows), ROWS_PER_FLOAT):
                used[label := "-".join(re.findall("[a-z0-9]+", table.title.lower()))] += 1
                blocks.append(_float(table, start, label + f"-{used[label]}" * (used[label] > 1), names))
        if not section.main:
            blocks.append("\n".join(f"% {printable(note)}" for note in section.notes))
    return "\n\n".join(block for block in blocks if block) + "\n"


def _with_names(note: str, names: Mapping[str, str]) -> str:
    """A note about a row or an attack starts with its name."""
    return re.sub(r"^[\w-]+(?=: | \()", lambda name: names.get(name[0], name[0]), note)


def _float(table: Table, start: int, label: str, names: Mapping[str, str]) -> str:
    end = start + ROWS_PER_FLOAT
    notes = table.notes if end >= len(table.rows) else []
    alignment = "".join("r" if table.is_numeric(column) else "l" for column in range(len(table.columns)))
    lines = [
        r"\begin{table*}",
        rf"\caption{{{for_latex(table.title)}{', continued' if start else ''}}}",
        rf"\label{{tab:{label}}}",
        r"\smallskip\centerline{%",
        SHRINK_TO_FIT,
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _line(table.columns, names),
        r"\midrule",
        *(_line(row, names) for row in table.rows[start:end]),
        r"\bottomrule",
        r"\end{tabular}}}\smallskip",
        *(rf"\par{{\footnotesize {for_latex(note)}\par}}" for note in notes),
        r"\end{table*}",
    ]
    return "\n".join(lines)


def _line(entries: list[str], names: Mapping[str, str]) -> str:
    texts = (
        rf"\textbf{{{for_latex(t)}}}" if isinstance(t, Bold) else for_latex(names.get(t, t)) for t in entries
    )
    return " & ".join(texts) + r" \\"
