"""Finding the files that a plugin's code consists of: its own, and the user's modules that it imports."""

import ast
import importlib.util
import json
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NamedTuple

ENTRY_POINT_GROUP = "bench.plugins"
# Never followed, even when they are installed from a checkout.
_LIBRARIES = {"bench", "numpy", "peft", "textattack", "torch", "transformers", *sys.stdlib_module_names}
_REGISTERING = ("register_defense", "register_attack", "register_threat", "register_resource")


class Source(NamedTuple):
    module: str
    code: str  # without comments, docstrings and layout


def is_harness(cls: type) -> bool:
    """The harness's own code is covered by its version numbers, and not by a hash."""
    return cls.__module__.startswith("bench.") and not cls.__module__.startswith(
        ("bench.attacks.", "bench.defenses.")
    )


def sources_of(plugin: type, *, only_beside: bool = False) -> dict[Path, Source]:
    """As they are on disk now. `only_beside` leaves out modules from other folders and packages."""
    sources: dict[Path, Source] = {}
    for base in plugin.__mro__:
        if base is not object and not is_harness(base):
            module: Any = sys.modules.get(base.__module__)
            file, package = getattr(module, "__file__", None), getattr(module, "__package__", None)
            _collect(Path(file or ""), base.__module__, package or "", sources, only_beside)
    return sources


def sources_in(file: Path) -> dict[Path, Source]:
    """Those of a plugin file that has not been run yet."""
    sources: dict[Path, Source] = {}
    _collect(file, "", "", sources, False)
    return sources


def _collect(file: Path, module: str, package: str, sources: dict[Path, Source], only_beside: bool) -> None:
    if file in sources:
        return
    if not (file.suffix == ".py" and file.is_file()):
        sources[file] = Source(module, uuid.uuid4().hex)  # from a notebook: nothing stored can be trusted
        return
    try:
        code, imports = _parsed(file.read_bytes(), package)
    except SyntaxError as error:
        error.filename = str(file)
        raise
    sources[file] = Source(module, code)
    # Importing a module runs the packages around it too.
    around = (name.rsplit(".", cut)[0] for name in imports for cut in range(name.count(".") + 1))
    packages = [name for name in around if not (only_beside or name.startswith("bench"))]
    for name in {*imports, *packages}:
        for place in filter(None, [_beside(name, file, package), *([] if only_beside else _elsewhere(name))]):
            if place.with_suffix(".py").is_file():
                _collect(place.with_suffix(".py"), name, name.rpartition(".")[0], sources, only_beside)
            elif (place / "__init__.py").is_file():
                _collect(place / "__init__.py", name, name, sources, only_beside)


def code_in(file: Path) -> str | None:
    """As in `Source`, or None if the file is gone or broken."""
    try:
        return _parsed(file.read_bytes(), "")[0]
    except OSError, SyntaxError:
        return None


@lru_cache(256)
def _parsed(content: bytes, package: str) -> tuple[str, list[str]]:
    tree = ast.parse(content)
    for node in ast.walk(tree):
        if hasattr(node, "body") and isinstance(node.body, list):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_REGISTERING):
            node.keywords = [each for each in node.keywords if each.arg == "name"]  # the rest is for reports
    return ast.unparse(tree), list(_imported_names(tree, package))


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level) if package or not level:
                parent = importlib.util.resolve_name("." * level + (module or ""), package)
                yield from (parent, *(f"{parent}.{alias.name}" for alias in names))
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                [ast.Constant(str(name)), *_],
            ) if name[:1].isidentifier():
                yield name


def _beside(name: str, file: Path, package: str) -> Path | None:
    """Where the module `name` would be, if it is in the package or the folder of `file`."""
    wanted, home = name.split("."), package.split(".")
    if not package:
        return None if wanted[0] == "bench" or _is_installed(file) else file.parent.joinpath(*wanted)
    depth = 2 if home[0] == "bench" else 1
    return (
        file.parents[len(home) - depth].joinpath(*wanted[depth:]) if wanted[:depth] == home[:depth] else None
    )


def _elsewhere(name: str) -> list[Path]:
    """Where Python would find the module `name`, unless it is a library's."""
    top, *inner = name.split(".")
    try:
        spec = None if top in _LIBRARIES else importlib.util.find_spec(top)
    except ValueError:  # as for __main__
        return []
    if spec is None:
        return []
    roots = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location and not inner else [])
    found = [Path(root.removesuffix(".py")) for root in roots]
    return [root.joinpath(*inner) for root in found if not _is_installed(root) or top in _users_own()]


def _is_installed(path: Path) -> bool:
    is_standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


@cache
def _users_own() -> set[str]:
    """The top-level modules of what was installed from a folder, or offers plugins."""
    return {
        file.parts[0].removesuffix(".py")
        for each in distributions()
        if each.entry_points.select(group=ENTRY_POINT_GROUP)
        or (
            "dir_info" in json.loads(each.read_text("direct_url.json") or "{}")
            and "conda" not in (each.read_text("INSTALLER") or "")
        )
        for file in each.files or []
    }
