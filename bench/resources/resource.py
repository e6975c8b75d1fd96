"""The base class of resources. See docs/adding-an-attack.md."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from ..assets import Asset
from ..records.shards import Precision
from ..registry.plugin import Plugin
from ..registry.registry import Registry
from .finder import Finder


@dataclass
class Found:
    file: Asset | None = None  # named under the table
    extras: dict[str, Asset] = field(default_factory=dict)
    build_passes: float | None = None  # if `build` must make it first, its rough cost in forward passes

    def parts(self, name: str) -> dict[str, Asset]:
        return ({name: self.file} if self.file else {}) | self.extras


@dataclass
class Site:
    """What `build` and `load` work with, on the node that runs the job."""

    path: Path  # the file that was found, or the folder that `build` fills
    extras: dict[str, Path]
    device: str
    max_length: int  # the tokens that the victim reads
    precision: Precision
    train: Any = None  # in `build`, the training loop: train(model, step, examples, rate_epoch, **settings)


class Resource(Plugin):
    """In a grid's `[resources]`, the key NAME sets its field `source`, and NAME_KEY any other."""

    scope: ClassVar[Literal["run", "dataset", "model"]] = "run"
    """Whether there is one for the whole run, for each dataset, or for each dataset and model."""

    def find(self, finder: Finder) -> Found:
        """Called on the driver before any work. What it finds travels to each node. May raise BenchError."""
        return Found(build_passes=0)

    def build(self, site: Site) -> dict[str, Any] | None:
        """Writes files into `site.path`, once for all runs. May return facts for `describe`."""
        raise NotImplementedError(f"{self.name} must define `find` or `build`")

    def load(self, site: Site) -> Any:
        """What an attack gets as `target.resources.NAME`. A worker keeps it between jobs."""
        raise NotImplementedError(f"{self.name} must define `load`")

    def describe(self, found: Found, facts: dict[str, Any] | None) -> str | None:
        """A note for the dataset's table. `facts` is None until `build` has run."""
        return None

    def identify(self, finder: Finder) -> dict[str, Any]:
        """What two runs must agree on before they share a table."""
        parts = self.find(finder).parts(self.name) if self.scope == "run" else {}
        return {name: asset.digest for name, asset in parts.items()}

    def content(self, site: Site, texts: Sequence[str]) -> Any:
        """What it holds for a sample's texts, as plain values. Runs then need not agree on its bytes."""
        return None

    def shared_settings(self, found: Found) -> dict[str, Any]:
        """The settings with which another run would get the same, wherever its files are."""
        return {key: value for key, value in self.settings().items() if key != "source"}

    def models(self) -> list[str]:
        """The pretrained models that it will ask for, so that all that are missing are named together."""
        return []


class ModelResource(Resource):
    """A pretrained model, by its name on the Hub or its folder."""

    source: str

    def find(self, finder: Finder) -> Found:
        return Found(finder.model(self.source))

    def models(self) -> list[str]:
        return [self.source]


RESOURCES = Registry("resource", Resource, "bench.resources.builtin", joiner="_")
register_resource = RESOURCES.register
