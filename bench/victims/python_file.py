"""An object in a Python file, named as FILE.py:OBJECT."""

import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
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
        return as_function(load_object(fetch(self.file), self.name))

    def identity(self) -> Any:
        return [self.name, sorted(source.code for source in sources_in(self.file.path).values())]


def load_object(file: Path, name: str) -> Any:
    """As a script would be run, so that it can import the files beside it."""
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        defined = runpy.run_path(str(file), run_name="bench_plugin_victim")
    except Exception as error:
        raise BenchError(f"cannot load {file.name}: {describe_error(error)}") from error
    if name not in defined:
        raise unknown_name(f"object in {file.name}", name, [each for each in defined if each[0] != "_"])
    return defined[name]
