"""A few successful attacks, read back from their shards, with the edits marked."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

from ..records.loaded import Results, Row
from ..records.outcomes import SUCCESS
from ..records.shards import Record, read_records

CONTEXT_TOKENS = 20
MAX_LETTERS = 5
_TOKEN = re.compile(r"(?:\w+|\S)\s*|\s+")


class Piece(NamedTuple):
    text: str
    edited: bool


class Shown(NamedTuple):
    summary: str
    fields: list[tuple[list[Piece], list[Piece]]]  # each field, before and after


class ShownCell(NamedTuple):
    """A cell that has successes whose texts can be read."""

    row: Row
    attack: str

    @property
    def title(self) -> str:
        return f"{self.attack} against {self.row.defense} on {self.row.dataset}, seed {self.row.seed}"

    @property
    def successes(self) -> int:
        return int((self.row.cells[self.attack].outcomes["outcome"] == SUCCESS).sum())


def example_sources(results: Results) -> list[ShownCell]:
    """One for each dataset, defense and attack, from the first seed that has any."""
    sources: dict[tuple[str, str, str], ShownCell] = {}
    for row in results.rows:
        for attack, cell in row.cells.items():
            if cell.shards_with_successes:
                sources.setdefault((row.dataset, row.defense, attack), ShownCell(row, attack))
    return list(sources.values())


def first_successes(results: Results, source: ShownCell, count: int) -> list[Shown]:
    class_names = dict(enumerate(results.datasets[source.row.dataset].labels))
    return [_shown(record, class_names) for record in islice(_successes(source), count)]


def mark_edits(original: str, adversarial: str) -> tuple[list[Piece], list[Piece]]:
    """Both texts as spans. Long unchanged stretches are shortened."""
    before, after = _TOKEN.findall(original), _TOKEN.findall(adversarial)
    old: list[Piece] = []
    new: list[Piece] = []
    for change, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        for spans, tokens in (old, before[old_start:old_end]), (new, after[new_start:new_end]):
            spans += _unchanged(tokens) if change == "equal" else _edited(tokens)
    return old, new


def _unchanged(tokens: list[str]) -> list[Piece]:
    if len(tokens) > 3 * CONTEXT_TOKENS:
        tokens = [*tokens[:CONTEXT_TOKENS], "[...] ", *tokens[-CONTEXT_TOKENS:]]
    return [Piece("".join(tokens), False)]


def _edited(tokens: list[str]) -> list[Piece]:
    text = "".join(tokens)
    words = text.rstrip() or text
    return [span for span in (Piece(words, True), Piece(text[len(words) :], False)) if span.text]


def _successes(source: ShownCell) -> Iterator[Record]:
    for path in source.row.cells[source.attack].shards_with_successes:
        yield from (record for record in read_records(path) if record.outcome == "success")


def _shown(record: Record, class_names: dict[int, str]) -> Shown:
    texts = list(zip(record.example.fields, record.final, strict=True))
    summary = f"Example {record.example_id}, labelled {class_names.get(record.label, record.label)}"
    if (predicted := record.predicted) is not None:
        summary += f", now {class_names.get(predicted, 'a class that the data lacks')}"
    summary += f": {record.words_changed} of {record.words} words changed, {record.queries:,} queries"
    # A look-alike letter would make the edit invisible.
    added = sorted({letter for old, new in texts for letter in set(new) - set(old) if not letter.isascii()})
    if added:
        summary += ", with " + ", ".join(f"{letter} (U+{ord(letter):04X})" for letter in added[:MAX_LETTERS])
    return Shown(summary, [mark_edits(before, after) for before, after in texts])
