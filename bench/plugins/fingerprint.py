"""A hash of a plugin's code, so that editing it reruns its cells and no others."""

import ast
import importlib.util
import json
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import store
from ..errors import BenchError
from .base import Plugin

_NOT_THE_PLUGINS = ("builtins", "bench.plugins.")


def identity(plugin: Plugin) -> dict[str, Any]:
    """Its name, settings and code. A setting that is a `Path` counts by the file's content."""
    settings = plugin.settings()
    for key in settings:
        if isinstance(path := getattr(plugin, key), Path):
            if not path.exists():
                raise BenchError(f"{plugin.name}.{key}: no such file: {path}")
            settings[key] = store.files_digest(path)
    try:
        json.dumps(settings)
    except TypeError as error:
        raise BenchError(f"the settings of {plugin.name} must be plain values or paths: {error}") from error
    return {"plugin": plugin.name, "settings": settings, "code": code_digest(type(plugin))}


def code_digest(plugin: Any) -> str:
    """Covers the files of the class and its bases, and the files of their own package that they import.

    Comments, docstrings and layout do not count.
    """
    if "_code_digest" not in vars(plugin):
        sources: dict[Path, str] = {}
        for base in plugin.__mro__:
            if not base.__module__.startswith(_NOT_THE_PLUGINS):
                module = sys.modules[base.__module__]
                _collect(Path(getattr(module, "__file__", None) or ""), module.__package__ or "", sources)
        plugin._code_digest = store.digest(sorted(sources.values()))
    return plugin._code_digest


def _collect(file: Path, package: str, sources: dict[Path, str]) -> None:
    if file in sources:
        return
    if not (file.suffix == ".py" and file.is_file()):
        sources[file] = uuid.uuid4().hex  # defined in a notebook: nothing stored can be trusted
        return
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        if hasattr(node, "body") and isinstance(node.body, list):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    sources[file] = ast.unparse(tree)
    for name in _imported_names(tree, package):
        if path := _own_path(name, file, package):
            if path.with_suffix(".py").is_file():
                _collect(path.with_suffix(".py"), name.rpartition(".")[0], sources)
            elif (path / "__init__.py").is_file():
                _collect(path / "__init__.py", name, sources)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))


def _own_path(name: str, file: Path, package: str) -> Path | None:
    """Where the module `name` would be, if it belongs with `file` and not to a library."""
    wanted, home = name.split("."), package.split(".")
    if not package:
        is_library = wanted[0] == "bench" or file.parent.name in ("site-packages", "dist-packages")
        return None if is_library else file.parent.joinpath(*wanted)
    depth = 2 if home[0] == "bench" else 1
    return (
        file.parents[len(home) - depth].joinpath(*wanted[depth:]) if wanted[:depth] == home[:depth] else None
    )
