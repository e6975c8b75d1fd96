"""The text of `bench list`."""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import attacks, defenses, store
from .data.catalog import DATASETS
from .errors import BenchError
from .grid.files import built_in_names, read_grid
from .plugins.registry import ATTACKS, DEFENSES, Registry, load_file
from .protocols import PROTOCOLS

NAME_WIDTH, WIDTH = 20, 110


def listing(plugins: Sequence[Path]) -> Iterator[str]:
    for path in plugins:
        load_file(path)
    built_in = _built_in_entries()
    for registry in (DEFENSES, ATTACKS):
        yield f"{registry.kind.capitalize()}s"
        yield from (
            built_in[registry.kind].get(name) or _plugin_entry(registry, name) for name in registry.names()
        )
        yield ""
    yield "Datasets"
    for name, spec in DATASETS.items():
        about = f"{' + '.join(spec.text_columns)} -> {', '.join(spec.labels)}"
        yield _entry(
            name, about, {"editable": spec.text_columns[spec.editable_index], "max_length": spec.max_length}
        )
    yield "\nGrids"
    for name in built_in_names():
        grid = read_grid(name)
        yield _entry(name, grid["description"] + " (needs a GPU)" * grid.get("needs_gpu", False), {})
    yield "\nProtocols"
    for name, protocol in PROTOCOLS.items():
        limits = {
            key: value
            for key, value in dataclasses.asdict(protocol).items()
            if key not in ("name", "version")
        }
        yield _entry(name, f"version {protocol.version}", limits)


def _built_in_entries() -> dict[str, Any]:
    """Remembered on disk, because importing the plugins means importing torch, which takes over a second."""
    sources = [Path(__file__), *(Path(package.__path__[0]) for package in (attacks, defenses))]
    path = store.home() / "listings" / f"{store.digest(list(map(store.files_digest, sources)))}.json"
    with suppress(BenchError):
        return store.read_json(path)
    entries = {
        each.kind: {name: _plugin_entry(each, name) for name in each.built_in_modules()}
        for each in (DEFENSES, ATTACKS)
    }
    with suppress(BenchError):
        store.write_json(path, entries)
    return entries


def _plugin_entry(registry: Registry[Any], name: str) -> str:
    plugin = registry.get(name)
    defaults = {
        field.name: field.default
        for field in dataclasses.fields(plugin)
        if field.default is not dataclasses.MISSING
    }
    return _entry(name, inspect.cleandoc(plugin.__doc__ or "").partition("\n")[0], defaults)


def _entry(name: str, about: str, settings: dict[str, Any]) -> str:
    indent = " " * NAME_WIDTH
    values = ", ".join(f"{key}={str(value).lower()}" for key, value in settings.items())
    wrapped = textwrap.wrap(
        values, WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    return "\n".join([f"  {name} ".ljust(NAME_WIDTH) + about, *wrapped])
