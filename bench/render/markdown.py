"""leaderboard.md."""

import pandas as pd

from .content import Bold, Section, Table
from .escape import for_markdown, for_markdown_line


def render_markdown(title: str, sections: list[Section], figure_folder: str) -> str:
    blocks = [f"# {for_markdown(title)}"]
    for section in sections:
        blocks.append(f"## {for_markdown(section.title)}")
        if section.main:
            blocks += _table_blocks(section.main)
        blocks += [f"![{for_markdown(p.caption)}]({figure_folder}/{p.file_name})" for p in section.pictures]
        for table in section.details:
            blocks += [f"### {for_markdown(table.title)}", *_table_blocks(table)]
        blocks.append(_bullets(section.notes))
    return "\n\n".join(block for block in blocks if block) + "\n"


def _table_blocks(table: Table) -> list[str]:
    frame = pd.DataFrame(
        [[_entry(text) for text in row] for row in table.rows],
        columns=[for_markdown(heading) for heading in table.columns],
        dtype=object,
    )
    alignment = ["right" if table.is_numeric(column) else "left" for column in range(len(table.columns))]
    blocks = [frame.to_markdown(index=False, disable_numparse=True, colalign=alignment)]
    if table.flags:
        blocks += ["**Flags**", _bullets(table.flags)]
    return blocks + [for_markdown_line(note) for note in table.notes]


def _entry(text: str) -> str:
    return f"**{for_markdown(text)}**" if isinstance(text, Bold) else for_markdown(text)


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {for_markdown_line(line)}" for line in lines)
