"""A hash of a plugin's code, so that editing it reruns its cells and no others."""

import importlib.util
import json
import sys
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from .. import store
from ..errors import BenchError
from ..records.migrations import SAME_RESULTS_AS
from .plugin import Plugin
from .sources import Source, code_in, sources_in, sources_of

_LOADED: WeakKeyDictionary[type, dict[Path, Source]] = WeakKeyDictionary()
# By module name, its code when a plugin first used it. A reload gives it a new spec, and a new entry.
_FIRST_SEEN: dict[str, tuple[object, Source]] = {}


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
    """Of the code that this process has loaded. Comments, docstrings and layout do not count."""
    if "_code_digest" not in vars(plugin):  # on the class, with which it travels to a worker
        # What Python imported before the plugin's own module may have been edited in between.
        earlier = set(takewhile(plugin.__module__.__ne__, list(sys.modules)))
        _LOADED[plugin] = {
            file: _as_loaded(file, each, each.module in earlier) for file, each in sources_of(plugin).items()
        }
        plugin._code_digest = _digest(_LOADED[plugin])
    return plugin._code_digest


def has_code(plugin: type, stored_digest: str) -> bool:
    """Runs of version 0.2 hashed only the modules beside a plugin."""
    return stored_digest in (code_digest(plugin), _digest(sources_of(plugin, only_beside=True)))


def refuse_edited(plugin: type[Plugin]) -> None:
    """A worker would import the new code, and this process would run the old."""
    for file, source in _LOADED.get(plugin, {}).items():
        if file.suffix == ".py" and source.module != "__main__" and code_in(file) != source.code:
            raise BenchError(
                f"{file.name} was edited after Python loaded it, or may have been: restart Python, or "
                "pass the plugin's file in `plugins`, which loads it afresh with what it imports"
            )


def forget_edited(file: Path) -> None:
    """Unloads the user's packages that a plugin file imports, if they may have been edited since."""
    sources = {path: each for path, each in sources_in(file).items() if _file_of(each.module) == path}
    if any(_as_loaded(path, source, True) != source for path, source in sources.items()):
        packages = {source.module.partition(".")[0] for source in sources.values()}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
        for path in sources:  # cached bytecode misses an edit within a second that keeps the file's size
            Path(importlib.util.cache_from_source(str(path))).unlink(missing_ok=True)
    importlib.invalidate_caches()


def loaded_modules(plugins: list[type]) -> dict[str, str]:
    """For the modules behind these plugins, a digest of each one's code."""
    return {
        source.module: store.digest((_first_seen(source.module) or source).code)
        for plugin in plugins
        for file, source in _LOADED.get(plugin, {}).items()
        if source.module not in sys.modules or _file_of(source.module) == file
    }


def refuse_other_code(expected: dict[str, str]) -> None:
    """On a worker, checks the modules of `loaded_modules` that it has imported since the last call."""
    for name in expected.keys() & sys.modules.keys() - {"__main__"}:
        file = _file_of(name)
        if store.digest(code_in(file)) != expected[name]:
            raise BenchError(f"a worker loaded another {file.name} than the run began with: run it again")
        del expected[name]


def _file_of(module: str) -> Path:
    return Path(getattr(sys.modules.get(module), "__file__", None) or "")


def _first_seen(module: str) -> Source | None:
    spec, source = _FIRST_SEEN.get(module, (None, None))
    return source if spec and spec is getattr(sys.modules.get(module), "__spec__", None) else None


def _as_loaded(file: Path, on_disk: Source, is_old: bool) -> Source:
    """Its code is unknown if it was loaded some time ago, unseen, and the file is newer than this process."""
    if _file_of(on_disk.module) != file or not file.is_file():
        return on_disk
    if not (source := _first_seen(on_disk.module)):
        is_doubtful = is_old and file.stat().st_mtime > _process_start() + 1
        source = on_disk._replace(code="# unknown") if is_doubtful else on_disk
        _FIRST_SEEN[on_disk.module] = sys.modules[on_disk.module].__spec__, source
    return source


def _process_start() -> float:
    import psutil

    return psutil.Process().create_time()


def _digest(sources: Mapping[Path, Source]) -> str:
    digest = store.digest(sorted(source.code for source in sources.values()))
    return SAME_RESULTS_AS.get(digest, digest)
