"""Checking tables of settings against dataclasses, with one-line errors."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from ..errors import BenchError, unknown_name

_adapter = cache(TypeAdapter)


def accepts(kind: Any, key: str, value: Any) -> bool:
    """Whether a value fits the type of one field."""
    try:
        TypeAdapter(get_type_hints(kind)[key]).validate_python(value)
    except ValidationError:
        return False
    return True


def validated[Settings](kind: type[Settings], values: Mapping[str, Any], owner: str) -> Settings:
    """An instance of the dataclass `kind`. TOML has no null, so "none" stands for it."""
    cls: Any = kind
    fields = {field.name: field for field in dataclasses.fields(cls)}
    for key in values:
        if key not in fields:
            raise unknown_name(f"{owner} setting", key, fields)
    values = {
        key: None if value == "none" and "None" in str(fields[key].type) else value
        for key, value in values.items()
    }
    try:
        return _adapter(cls).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join([owner, *map(str, first["loc"][:1])])
        given = "" if first["type"] == "missing" else f", not {first['input']!r}"
        raise BenchError(f"{where}: {first['msg'][0].lower()}{first['msg'][1:]}{given}") from None
