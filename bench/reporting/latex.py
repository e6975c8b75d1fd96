"""leaderboard.tex: tables to copy into a paper."""

from .escape import for_latex, printable
from .layout import Bold, Section, Table

SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def render_latex(sections: list[Section]) -> str:
    blocks = [r"% Needs \usepackage{booktabs,graphicx}."]
    for section in sections:
        blocks += [_table(table) for table in (section.main, *section.details) if table]
        blocks.append("\n".join(f"% {printable(note)}" for note in section.notes))
    return "\n\n".join(block for block in blocks if block) + "\n"


def _table(table: Table) -> str:
    alignment = "".join("r" if table.is_numeric(column) else "l" for column in range(len(table.columns)))
    lines = [
        r"\begin{table*}",
        rf"\caption{{{for_latex(table.title)}}}",
        SHRINK_TO_FIT,
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _line(table.columns),
        r"\midrule",
        *map(_line, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        *(rf"\par{{\footnotesize {for_latex(note)}\par}}" for note in table.flags + table.notes),
        r"\end{table*}",
    ]
    return "\n".join(lines)


def _line(entries: list[str]) -> str:
    texts = (
        rf"\textbf{{{for_latex(text)}}}" if isinstance(text, Bold) else for_latex(text) for text in entries
    )
    return " & ".join(texts) + r" \\"
