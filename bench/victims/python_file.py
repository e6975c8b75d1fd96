"""An object in a Python file, named as FILE.py:OBJECT."""

import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ..assets import Asset
from ..errors import BenchError, unknown_name
from ..registry.registry import describe_error
from ..registry.sources import sources_in
from .function import as_function
from .source import Answering, BlackBox


@dataclass(eq=False)
class FileObject(BlackBox):
    file: Asset
    name: str

    def open(self, fetch: Callable[[Asset], Path], device: str, max_length: int) -> Answering:
        script = Script(fetch(self.file))
        function = as_function(script.load(self.name))

        def answer(texts: list[Any]) -> Any:
            with script.importing():
                return function(texts)

        return answer

    def identity(self) -> Any:
        return [self.name, sorted(source.code for source in sources_in(self.file.path).values())]


class Script:
    """A file with the modules beside it. It keeps them to itself, since two versions may share names."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._modules: dict[str, ModuleType] = {}

    def load(self, name: str) -> Any:
        try:
            with self.importing():
                defined = runpy.run_path(str(self._file), run_name="bench_plugin_victim")
        except Exception as error:
            raise BenchError(f"cannot load {self._file.name}: {describe_error(error)}") from error
        if name not in defined:
            raise unknown_name(
                f"object in {self._file.name}", name, [each for each in defined if each[0] != "_"]
            )
        return defined[name]

    @contextmanager
    def importing(self) -> Iterator[None]:
        folder, before = self._file.parent, set(sys.modules)
        sys.path.insert(0, str(folder))
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            sys.path.remove(str(folder))
            new = {name: name.partition(".")[0] for name in sys.modules.keys() - before}
            own = {top for top in new.values() if top in new and _is_in(sys.modules[top], folder)}
            self._modules = {name: sys.modules.pop(name) for name, top in new.items() if top in own}


def _is_in(module: ModuleType, folder: Path) -> bool:
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or "/"]
    return any(Path(each).parent == folder for each in places)
