"""Applying a command's options to a grid."""

import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import BenchError
from .reading import overlaid
from .schema import Toml

_SECTIONS = {
    "training": "training",
    "resources": "resources",
    "protocol": "limits",
    "limits": "limits",
    "http": "http",
}


def entry_name(entry: str | Toml) -> str:
    return entry if isinstance(entry, str) else str(entry.get("name", entry.get("plugin", "")))


def choose(table: Toml, key: str, names: Sequence[str]) -> Toml:
    """Narrows a list to `names`. An entry that the grid already has keeps its settings."""
    known = [entry for entry in table.get(key, []) if isinstance(entry, str | dict)]
    chosen = [
        entry for name in names for entry in [each for each in known if entry_name(each) == name] or [name]
    ]
    return table | {key: chosen}


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """NAME.KEY=VALUE, where VALUE is read as TOML if it can be and is otherwise a string."""
    values = {}
    for assignment in assignments:
        path, equals, text = assignment.partition("=")
        if not equals:
            raise BenchError(f"--set takes NAME.KEY=VALUE, not {assignment!r}")
        try:
            values[path.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[path.strip()] = text.strip()
    return values


def assign(table: Toml, values: Mapping[str, Any]) -> Toml:
    for path, value in values.items():
        name, dot, key = path.rpartition(".")
        if not dot:
            raise BenchError(
                f"a setting is named NAME.KEY, as in subspace.rank or grid.examples, not {path!r}"
            )
        if name == "grid":
            table = (_without_own_seeds(table) if key == "seeds" else table) | {key: value}
        elif name.startswith("threats."):
            table = overlaid(table, {"threats": {name.removeprefix("threats."): {key: value}}})
        elif name in _SECTIONS:
            table = overlaid(table, {_SECTIONS[name]: {key: value}})
        else:
            table = _assign_named(table, name, key, value)
    return table


def _without_own_seeds(table: Toml) -> Toml:
    def shared(entry: Any) -> Any:
        return {key: entry[key] for key in entry if key != "seeds"} if isinstance(entry, dict) else entry

    return table | {"defenses": list(map(shared, table.get("defenses", [])))}


def _assign_named(table: Toml, name: str, key: str, value: Any) -> Toml:
    """It goes wherever the grid could set the same key, so that it always wins."""
    is_own_name = False
    for section in ("datasets", "defenses", "attacks"):
        entries = list(table.get(section, []))
        for index, entry in enumerate(entries):
            if isinstance(entry, dict) and entry_name(entry) == name:
                if key in entry.get("sweep", {}):
                    entries[index] = entry | {"sweep": {key: value if isinstance(value, list) else [value]}}
                    is_own_name |= isinstance(value, list)
                else:
                    entries[index] = entry | {key: value}
                is_own_name |= entry.get("plugin") != name
        table = table | {section: entries}
    if is_own_name:
        return table
    per_dataset = {
        dataset: {name: {key: value}}
        for dataset, own in table.get("dataset_settings", {}).items()
        if name in own
    }
    return overlaid(table, {"settings": {name: {key: value}}, "dataset_settings": per_dataset})
