"""leaderboard.tex: tables to copy into a paper."""

from ..printing import printable
from .content import Bold, Section, Table
from .escape import for_latex

SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
ROWS_PER_FLOAT = 35  # a float never breaks, so further rows would fall off the page


def render_latex(sections: list[Section]) -> str:
    blocks = [r"% Needs \usepackage{booktabs,graphicx}."]
    for section in sections:
        for table in filter(None, (section.main, *section.details)):
            blocks += [_float(table, start) for start in range(0, len(table.rows), ROWS_PER_FLOAT)]
        blocks.append("\n".join(f"% {printable(note)}" for note in section.notes))
    return "\n\n".join(block for block in blocks if block) + "\n"


def _float(table: Table, start: int) -> str:
    end = start + ROWS_PER_FLOAT
    notes = table.flags + table.notes if end >= len(table.rows) else []
    alignment = "".join("r" if table.is_numeric(column) else "l" for column in range(len(table.columns)))
    lines = [
        r"\begin{table*}",
        rf"\caption{{{for_latex(table.title)}{', continued' if start else ''}}}",
        r"\smallskip\centerline{%",
        SHRINK_TO_FIT,
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _line(table.columns),
        r"\midrule",
        *map(_line, table.rows[start:end]),
        r"\bottomrule",
        r"\end{tabular}}}\smallskip",
        *(rf"\par{{\footnotesize {for_latex(note)}\par}}" for note in notes),
        r"\end{table*}",
    ]
    return "\n".join(lines)


def _line(entries: list[str]) -> str:
    texts = (rf"\textbf{{{for_latex(t)}}}" if isinstance(t, Bold) else for_latex(t) for t in entries)
    return " & ".join(texts) + r" \\"
