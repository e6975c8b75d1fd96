"""Telling what kind of victim a user has named."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..assets import Asset
from ..errors import BenchError
from ..models.finding import ADAPTER_FILES, CONFIG
from .endpoint import Endpoint, HttpSettings
from .function import Function, as_function
from .loaded import is_loaded_model, saved
from .names import IN_FILE, NAMED, URL
from .python_file import FileObject, Script
from .source import FORMS, BlackBox


def resolve(victim: Any, http: HttpSettings) -> str | BlackBox:
    """The name of a Hugging Face model, or else a source."""
    if is_loaded_model(victim):
        return str(saved(victim))
    if not isinstance(victim, str | Path):
        return Function(as_function(victim))
    if URL.match(name := str(victim)):
        return Endpoint(name, http)
    if (found := IN_FILE.fullmatch(name)) and (file := Path(found["file"]).expanduser().resolve()).is_file():
        if is_loaded_model(loaded := Script(file).load(found["name"])):
            return str(saved(loaded))
        as_function(loaded)
        return FileObject(Asset.of_file(file.name, file), found["name"])
    path = Path(name).expanduser()
    is_model = (path / CONFIG).exists() or any(map(Path.exists, map(path.joinpath, ADAPTER_FILES)))
    if not is_model and (":" in name or path.exists()):
        raise BenchError(f"cannot attack {name.rpartition('@')[2]!r}. {FORMS}")
    return name


def named_victims(given: Any) -> list[tuple[str, Any]]:
    """From one victim, a list of them, or a mapping from names. A string may be NAME=SOURCE."""
    if isinstance(given, Mapping) and given:
        return [(str(name), victim) for name, victim in given.items()]
    found = []
    for victim in given if isinstance(given, list) and given else [given]:
        named = NAMED.fullmatch(victim) if isinstance(victim, str) and not Path(victim).exists() else None
        found.append((named["name"], named["source"]) if named else (_name_of(victim), victim))
    return found


def _name_of(victim: Any) -> str:
    if isinstance(victim, str | Path):
        if found := IN_FILE.fullmatch(name := str(victim)):
            return found["name"]
        return "endpoint" if URL.match(name) else Path(name).resolve().name or "model"
    model = victim[0] if is_loaded_model(victim) and isinstance(victim, tuple) else victim
    return Path(getattr(model, "name_or_path", "")).name or getattr(model, "__name__", type(model).__name__)
