"""From a table's rows to examples."""

from ..errors import BenchError
from ..example import Example
from .labels import Classes, LabelColumn
from .table import MAX_TEXT_CHARACTERS, Table, count, excerpt, lacks_text


def to_examples(column: LabelColumn, classes: Classes) -> tuple[list[Example], list[str]]:
    """The usable rows, and notes that count the others."""
    table = column.table
    examples = []
    unlabelled = textless = 0
    for index, (row, label) in enumerate(zip(table.rows, column.labels, strict=True)):
        if label is not None and label in classes.ids:
            fields = tuple(_text(cell, table, index) for cell in row[:-1])
            examples.append(Example(index, fields, classes.ids[label]))
        elif lacks_text(row):
            textless += 1
        else:
            unlabelled += 1
    notes = []
    if unlabelled:
        notes.append(f"{table.origin}: {count(unlabelled, 'unlabelled row')} dropped")
    if textless:
        notes.append(f"{table.origin}: {count(textless, 'row')} with an empty text dropped")
    if not examples:
        raise BenchError(f"{table.origin} has no row with both a text and a label")
    return examples, notes


def _text(cell: object, table: Table, index: int) -> str:
    if not isinstance(cell, str):
        if isinstance(cell, int | float):
            return str(cell)
        raise BenchError(f"{table.place(index)}: {excerpt(cell)} is not a text: check the text column")
    if len(cell) > MAX_TEXT_CHARACTERS:
        raise BenchError(
            f"{table.place(index)}: the text has {len(cell):,} characters, and the limit is "
            f"{MAX_TEXT_CHARACTERS:,}: shorten it or remove the row"
        )
    try:
        cell.encode()
    except UnicodeEncodeError as error:  # JSON can hold half an emoji, on which tokenisers crash
        raise BenchError(
            f"{table.place(index)}: the text has half a character, {cell[error.start]!r}: remove it"
        ) from error
    return cell
