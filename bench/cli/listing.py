"""The text of `bench list`."""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..data.catalog import DATASETS
from ..grid.reading import built_in_names, read_grid
from ..plugins.attack import ATTACKS
from ..plugins.defense import DEFENSES
from ..registry.registry import Registry, load_file
from ..resources.resource import RESOURCES
from ..threat.model import THREATS
from ..threat.protocol import PROTOCOLS

NAME_WIDTH, WIDTH = 20, 110


def entries(plugins: Sequence[Path]) -> Iterator[str]:
    for path in plugins:
        load_file(path)
    for registry in DEFENSES, ATTACKS, THREATS, RESOURCES:
        yield f"{registry.kind.capitalize()}s"
        yield from (_plugin_entry(registry, name) for name in registry.names())
        yield ""
    yield "Datasets"
    for name, spec in DATASETS.items():
        about = f"{' + '.join(spec.text_columns)} -> {', '.join(spec.labels)}"
        editable = spec.text_columns[spec.editable_index]
        yield _entry(name, about, {"editable": editable, "max_length": spec.max_length})
    yield "\nGrids"
    for name in built_in_names():
        grid = read_grid(name)
        yield _entry(name, grid["description"] + " (needs a GPU)" * grid.get("needs_gpu", False), {})
    yield "\nProtocols"
    for name, protocol in PROTOCOLS.items():
        limits = {key: value for key, value in vars(protocol).items() if key not in ("name", "version")}
        yield _entry(name, f"version {protocol.version}", limits)


def _plugin_entry(registry: Registry[Any], name: str) -> str:
    plugin = registry.get(name)
    fields = dataclasses.fields(plugin)
    given = {
        each.name: each.default_factory() if callable(each.default_factory) else each.default
        for each in fields
    }
    defaults = {key: value for key, value in given.items() if value is not dataclasses.MISSING}
    return _entry(name, inspect.cleandoc(plugin.__doc__ or "").partition("\n")[0], defaults)


def _entry(name: str, about: str, settings: dict[str, Any]) -> str:
    indent = " " * NAME_WIDTH
    values = ", ".join(f"{key}={str(value).lower()}" for key, value in settings.items())
    wrapped = textwrap.wrap(
        values, WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    return "\n".join([f"  {name} ".ljust(NAME_WIDTH) + about, *wrapped])
