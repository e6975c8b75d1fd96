"""Writing a new plugin's file."""

import re
from pathlib import Path
from string import Template

from .. import store
from ..errors import BenchError
from .attack import ATTACKS
from .defense import DEFENSES


def write_plugin(kind: str, name: str, folder: Path) -> Path:
    registry = DEFENSES if kind == "defense" else ATTACKS
    registry.check_name(name)
    path = folder / f"{name}.py"
    if name in registry.names():
        raise BenchError(f"the {kind} name {name!r} is already taken")
    if path.exists():
        raise BenchError(f"{path} already exists")
    template = Template((Path(__file__).with_name("templates") / f"{kind}.txt").read_text(encoding="utf-8"))
    class_name = "".join(part.capitalize() for part in re.split("[-_]", f"{name}-{kind}"))
    store.write_text(path, template.substitute(name=name, class_name=class_name))
    return path
