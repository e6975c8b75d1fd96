"""A registry for each kind of plugin, and the ways into it: built-in files, plugin files, entry points."""

import importlib
import importlib.util
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from .. import store
from ..errors import BenchError, one_line, unknown_name
from ..records.shards import Credit
from .fingerprint import code_digest, forget_edited, loaded_modules
from .plugin import Plugin
from .sources import ENTRY_POINT_GROUP

NAME_PATTERN = re.compile(r"[a-z][a-z0-9_-]*")
RESERVED_NAMES = ("transfer", "training", "protocol")


class Registry[Kind: Plugin]:
    every: ClassVar[list[Registry[Any]]] = []

    def __init__(self, kind: str, base: type[Kind], package: str, joiner: str = "-") -> None:
        """`joiner` stands for the underscores of a built-in's file in its name."""
        self.kind, self.base, self.package, self.joiner = kind, base, package, joiner
        self.classes: dict[str, type[Kind]] = {}
        self.every.append(self)

    def register[Decorated: type](
        self, name: str, *, title: str | None = None, paper: str | None = None, control: bool = False
    ) -> Callable[[Decorated], Decorated]:
        """The decorator that gives a class its name, and its `Credit` in reports."""
        self.check_name(name)

        def add(plugin: Any) -> Any:
            if not issubclass(plugin, self.base):
                raise BenchError(f"{plugin.__name__} must be a subclass of bench.{self.base.__name__}")
            known = self.classes.get(name)
            built_in = self.built_in_modules().get(name)
            if (built_in or (known and known.__module__) or plugin.__module__) != plugin.__module__:
                raise BenchError(f"the {self.kind} name {name!r} is already taken")
            plugin.name, plugin._credit = name, Credit(title, paper, control)
            code_digest(plugin)  # now, while its files are as Python read them
            self.classes[name] = plugin
            return plugin

        return add

    def check_name(self, name: str) -> None:
        if not isinstance(name, str) or not NAME_PATTERN.fullmatch(name) or name in RESERVED_NAMES:
            raise BenchError(f"{name!r} cannot name a {self.kind}: use lower-case letters, digits, - and _")

    def names(self) -> list[str]:
        load_entry_points()
        return sorted({*self.built_in_modules(), *self.classes})

    def get(self, name: str) -> type[Kind]:
        """The class for `name`. In "family:variant", the part before the colon names it."""
        family, colon, _ = name.partition(":")
        if module := self.built_in_modules().get(family):
            importlib.import_module(module)
        elif family not in self.classes:
            load_entry_points()
        if family not in self.classes or (
            colon and "variant" not in getattr(self.classes[family], "__dataclass_fields__", ())
        ):
            raise BenchError(
                f"{unknown_name(self.kind, name, self.names())}. For your own, pass --plugin FILE"
            )
        return self.classes[family]

    def built_in_modules(self) -> dict[str, str]:
        """A built-in's file is named after it, so it is imported only when it is used."""
        files = pkgutil.iter_modules(importlib.import_module(self.package).__path__)
        names = [file.name for file in files if file.name[0] != "_"]
        return {name.replace("_", self.joiner): f"{self.package}.{name}" for name in names}


@cache
def load_entry_points() -> None:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        with blaming(f"entry point {entry.value}"):
            entry.load()


def load_file(path: Path) -> None:
    """Runs a plugin file, which registers what it defines."""
    if not path.is_file():
        raise BenchError(f"no such plugin file: {path}")
    module_name = f"bench_plugin_{store.digest(str(path.resolve()))}"
    spec = importlib.util.spec_from_file_location(module_name, path.resolve())
    if spec is None:
        raise BenchError(f"a plugin file's name must end in .py: {path}")
    sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
    with blaming(str(path)):
        forget_edited(path.resolve())
        # Compiled afresh: cached bytecode misses an edit made within a second that keeps the file's size.
        exec(compile(path.read_bytes(), path.resolve(), "exec", dont_inherit=True), vars(module))
    if not any(cls.__module__ == module_name for cls in _registered()):
        raise BenchError(
            f"{path} registers nothing: decorate its class with @register_defense or @register_attack"
        )


def modules_to_ship() -> list[ModuleType]:
    """The modules of outside plugins. Their code travels with each job, so other nodes need not have it."""
    names = {cls.__module__ for cls in _registered()} - {"__main__"}
    return [sys.modules[name] for name in names if name in sys.modules and not name.startswith("bench.")]


def code_to_expect() -> dict[str, str]:
    """The digests of the plugins' modules, which a worker may import from its own disk."""
    return loaded_modules(_registered())


def _registered() -> list[type]:
    return [cls for registry in Registry.every for cls in registry.classes.values()]


@contextmanager
def blaming(plugin: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise BenchError(f"cannot load the plugin {plugin}: {describe_error(error)}") from error


def describe_error(error: BaseException) -> str:
    """One line, with the innermost file and line that belong to a plugin."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    message = one_line(error)
    if not isinstance(error, BenchError):
        message = f"{type(error).__name__}: {message}"
    outside = {cls.__module__ for cls in _registered()}
    outside |= {entry.module for entry in entry_points(group=ENTRY_POINT_GROUP)}
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        module = frame.f_globals.get("__name__", "")
        if module.startswith("bench_plugin_") or (module in outside and not isinstance(error, BenchError)):
            return f"{Path(frame.f_code.co_filename).name}, line {line}: {message}"
    return message
