"""Settings that are given a list of values to try."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from ..errors import BenchError
from ..registry.validation import accepts
from .schema import Toml

MAX_SWEEP = 200


def swept(kind: Any, values: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The lists among the settings of the dataclass `kind` that are no single value of their setting."""
    known = {field.name for field in dataclasses.fields(kind)}
    lists = {
        key: value for key, value in values.items() if key in known and isinstance(value, list) and value
    }
    return {key: value for key, value in lists.items() if not accepts(kind, key, value)}


def first_choice(kind: Any, values: Toml) -> Toml:
    """For where a sweep's rows share one value, as a defense that starts from `finetune` does."""
    return values | {key: choices[0] for key, choices in swept(kind, values).items()}


def choices(owner: str, sweep: Mapping[str, list[Any]]) -> Iterator[Toml]:
    """Every combination of values. With nothing to sweep there is one, which is empty."""
    if not 0 < math.prod(map(len, sweep.values())) <= MAX_SWEEP:
        raise BenchError(f"{owner}: a sweep takes 1 to {MAX_SWEEP} values, or combinations of values")
    return (dict(zip(sweep, values, strict=True)) for values in product(*sweep.values()))


def named(name: str, choice: Mapping[str, Any]) -> str:
    """In a name, {} stands for the next value."""
    for key, value in choice.items():
        name = name.replace("{}", str(value), 1) if "{}" in name else f"{name} {key}={value}"
    return name
