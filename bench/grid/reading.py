"""Finding and reading grid files."""

import tomllib
from pathlib import Path
from typing import Any

from ..errors import BenchError, unknown_name
from ..victims.names import IN_FILE

BUILT_IN = Path(__file__).with_name("builtin")
MAX_BYTES = 1_000_000
_ALWAYS_PATHS = {"model", "source", "checkpoint", "start_from", "prompt"}
_PATH_KEYS = {*_ALWAYS_PATHS, "datasets", "resources"}


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def read_grid(name: str, extending: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A built-in grid or a file, merged over the grid that it `extends`."""
    path = BUILT_IN / f"{name}.toml" if name in built_in_names() else Path(name).expanduser().resolve()
    if not path.is_file():
        if name.lower().endswith(".toml") or "/" in name:
            raise BenchError(f"no such grid file: {name}")
        raise unknown_name("grid", name, built_in_names())
    if path in extending:
        raise BenchError(f"{name} extends itself")
    if path.stat().st_size > MAX_BYTES:
        raise BenchError(f"{name} is larger than {MAX_BYTES:,} bytes, the limit for a grid file")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, OSError) as error:
        raise BenchError(f"cannot read {name} as UTF-8 TOML: {error}") from error
    if path.parent != BUILT_IN:
        table = _anchored(table, path.parent)
    if parent := str(table.pop("extends", "")):
        is_file = parent not in built_in_names() and parent.endswith(".toml")
        located = str(path.parent / parent) if is_file else parent
        return overlaid(read_grid(located, (*extending, path)), table)
    return table


def overlaid(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key. Anything else is replaced."""
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = overlaid(base[key], value) if both_tables else value
    return result


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """Makes the paths in a grid file relative to its folder. Names without a dot or slash are not paths."""
    if isinstance(value, dict):
        return {at: _anchored(each, folder, key if key == "resources" else at) for at, each in value.items()}
    if isinstance(value, list):
        return [_anchored(inner, folder, key) for inner in value]
    if not (
        key in _PATH_KEYS and isinstance(value, str) and (key in _ALWAYS_PATHS or {".", "/"} & set(value))
    ):
        return value
    file = found["file"] if (found := IN_FILE.fullmatch(value)) else value
    return str(folder / value) if (folder / file).exists() else value
