"""A hash of a plugin's code, so that editing it reruns its cells and no others."""

import ast
import importlib.util
import inspect
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import store
from .base import Plugin

_NOT_THE_PLUGINS = ("builtins", "bench.plugins.")


def identity(plugin: Plugin) -> dict[str, Any]:
    return {"plugin": plugin.name, "settings": plugin.settings(), "code": code_digest(type(plugin))}


def code_digest(plugin: type) -> str:
    """Covers the files of the class and its bases, and the files beside them that they import.

    Comments, docstrings and layout do not count.
    """
    if "_code_digest" not in vars(plugin):
        sources: dict[str, str] = {}
        for base in plugin.__mro__:
            if not base.__module__.startswith(_NOT_THE_PLUGINS):
                _collect(sys.modules[base.__module__], sources)
        plugin._code_digest = store.digest(sorted(sources.values()))  # type: ignore[attr-defined]
    return vars(plugin)["_code_digest"]


def _collect(module: ModuleType, sources: dict[str, str]) -> None:
    if module.__name__ in sources:
        return
    file = getattr(module, "__file__", None) or ""
    if not (file.endswith(".py") and Path(file).is_file()):
        sources[module.__name__] = uuid.uuid4().hex  # defined in a notebook: nothing stored can be trusted
        return
    tree = ast.parse(Path(file).read_bytes())
    for node in ast.walk(tree):
        if hasattr(node, "body") and isinstance(node.body, list):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    sources[module.__name__] = ast.unparse(tree)
    for imported in _imports(tree, module):
        if _is_beside(imported, module):
            _collect(imported, sources)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imports(tree: ast.AST, module: ModuleType) -> Iterator[ModuleType]:
    """What the module imports as it loads. Imports inside functions may or may not have run yet."""
    for node in ast.iter_child_nodes(tree):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
            names = [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
        yield from (sys.modules[name] for name in names if name in sys.modules)


def _is_beside(imported: ModuleType, module: ModuleType) -> bool:
    if imported.__name__ == "bench" or not getattr(imported, "__file__", None):
        return False
    if package := module.__package__:
        top = package if package.startswith("bench.") else package.partition(".")[0]
        return f"{imported.__name__}.".startswith(f"{top}.")
    return Path(inspect.getfile(imported)).parent == Path(inspect.getfile(module)).parent
