"""The resources of one job, loaded when an attack first uses them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import store
from ..assets import Asset
from ..errors import BenchError
from ..records.shards import Precision
from ..registry.fingerprint import identity
from ..registry.sources import is_harness
from .resource import Found, Resource, Site


@dataclass(frozen=True, eq=False)
class Supply:
    """A resource with its files."""

    resource: Resource
    found: Found

    def identity(self) -> Any:
        """A built-in's settings only say where its files are, or how they were built."""
        files = {name: asset.digest for name, asset in self.found.parts(self.resource.name).items()}
        return [files, None if is_harness(type(self.resource)) else identity(self.resource)]


@dataclass
class Resources:
    """Has an attribute for each resource in `supplies`."""

    supplies: Mapping[str, Supply]
    device: str = "cpu"
    max_length: int = 128
    precision: Precision = Precision()
    fetch: Callable[[Asset], Path] = lambda asset: asset.path
    keep: Callable[[Any, Callable[[], Any]], Any] = lambda _, make: make()  # a worker's cache

    def site(self, found: Found) -> Site:
        extras = {name: self.fetch(asset) for name, asset in found.extras.items()}
        path = self.fetch(found.file) if found.file else Path()
        return Site(path, extras, self.device, self.max_length, self.precision)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "supplies":
            raise AttributeError(name)
        if name not in self.supplies:
            raise BenchError(f"the attack uses {name!r} but does not list it in `needs`")
        supply = self.supplies[name]
        key = name, store.digest(supply.identity()), self.max_length, self.precision
        setattr(self, name, self.keep(key, lambda: supply.resource.load(self.site(supply.found))))
        return getattr(self, name)
