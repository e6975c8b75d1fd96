"""leaderboard.md."""

from .content import Bold, Section, Table
from .escape import for_markdown, for_markdown_line


def render_markdown(title: str, sections: list[Section], figure_folder: str) -> str:
    blocks = [f"# {for_markdown(title)}"]
    for section in sections:
        blocks.append(f"## {for_markdown(section.title)}")
        blocks += [block for table in section.main for block in _table_blocks(table)]
        blocks.append(_bullets(section.notes))
        blocks += [f"![{for_markdown(p.caption)}]({figure_folder}/{p.file_name})" for p in section.pictures]
        blocks += [block for table in section.details for block in _table_blocks(table)]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _table_blocks(table: Table) -> list[str]:
    lines = [list(map(for_markdown, table.columns)), *(list(map(_entry, row)) for row in table.rows)]
    columns = []
    for index, entries in enumerate(zip(*lines, strict=True)):
        width, is_numeric = max(3, *map(len, entries)), table.is_numeric(index)
        head, *rest = (each.rjust(width) if is_numeric else each.ljust(width) for each in entries)
        columns.append([head, "-" * (width - 1) + ":" if is_numeric else "-" * width, *rest])
    grid = "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))
    blocks = [f"### {for_markdown(table.title)}", grid]
    if table.flags:
        blocks += ["**Flags**", _bullets(table.flags)]
    return blocks + [for_markdown_line(note) for note in table.notes]


def _entry(text: str) -> str:
    return f"**{for_markdown(text)}**" if isinstance(text, Bold) else for_markdown(text)


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {for_markdown_line(line)}" for line in lines)
