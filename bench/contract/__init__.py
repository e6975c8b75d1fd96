"""The test that every plugin, built in or not, must pass. `bench check` runs it."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

from ..errors import unknown_name
from ..plugins.attack import ATTACKS
from ..plugins.defense import DEFENSES
from ..registry.registry import load_file
from .attack import check_attack
from .defense import check_defense
from .tiny import write_tiny_grid


def check_plugin(name: str, plugins: Sequence[Path] = ()) -> Iterator[str]:
    """Yields each promise that the plugin kept, and raises BenchError at the first that it broke."""
    for path in plugins:
        load_file(path)
    family = name.partition(":")[0]
    known = {check_defense: DEFENSES.names(), check_attack: ATTACKS.names()}
    checks = [check for check, names in known.items() if family in names]
    if not checks:
        raise unknown_name("defense or attack", name, [*DEFENSES.names(), *ATTACKS.names()])
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, BENCH_HOME=folder):
        grid = write_tiny_grid(Path(folder))
        for check in checks:
            yield from check(name, grid, Path(folder) / "run")
