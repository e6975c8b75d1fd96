"""`bench list`, `bench new` and `bench check`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from ..printing import print_lines
from . import options as opt


def list_all(plugins: opt.Plugins = None) -> None:
    """Show the defenses, attacks, resources, datasets, grids and protocols, with their settings."""
    from .listing import entries

    print_lines(entries(plugins or []))


def new(kind: Literal["defense", "attack"], name: str) -> None:
    """Write NAME.py, a working plugin to start from."""
    from ..plugins.scaffold import write_plugin

    path = write_plugin(kind, name, Path())
    print(f"Wrote {path}. Try it:\n  bench check {name} --plugin {path}")
    print(f"  bench run --grid demo --plugin {path} --{kind}s {'finetune,' * (kind == 'defense')}{name}")


def check(
    name: Annotated[str, Argument(help="A defense or an attack.")], plugins: opt.Plugins = None
) -> None:
    """Run the contract test that the built-in plugins pass, on a tiny model."""
    from ..contract import check_plugin

    for passed in check_plugin(name, plugins or []):
        print(f"ok: {passed}", flush=True)
