"""A labelled text."""

from typing import NamedTuple

Fields = tuple[str, ...]
"""What a classifier reads: one string, or two for a pair."""


class Example(NamedTuple):
    id: int  # the row's number in its source split
    fields: Fields
    label: int


def plain(fields: Fields) -> str | list[str]:
    """The form that records and users' functions see: a string, or a list of two."""
    return fields[0] if len(fields) == 1 else list(fields)


def as_fields(text: str | list[str] | Fields) -> Fields:
    return (text,) if isinstance(text, str) else tuple(text)
