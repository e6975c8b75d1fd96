"""What every job has: an identity, from which its key follows, and a result."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from filelock import BaseFileLock, FileLock

from .. import store
from ..assets import Asset
from ..records.shards import JobResult, result_path
from ..resources.bundle import Supply
from ..resources.resource import Found
from .workspace import Workspace

# Raise one of these when a change to the harness alters such a job's result, so that it is done again.
TRAINING_VERSION = 3
ATTACK_VERSION = 2
# Raise this too when the records of ordinary models change, so that older ones no longer merge with them.
# tests/test_golden.py fails until all three are right.
COMPARISON_VERSION = 1

Upstream = Mapping[str, "Result"]


@dataclass(frozen=True, slots=True)
class Result:
    key: str
    path: Path  # of its JSON file, on the driver
    stored: JobResult  # less the records

    @property
    def digest(self) -> str:
        return self.stored.digest

    @property
    def file(self) -> Asset:
        return Asset(self.key, self.path, self.digest)

    def folder(self, weights: str | None = None) -> Asset:
        """The files beside it. Of a model's weight files, just the one named."""
        files = {
            name: about["digest"]
            for name, about in self.stored.files.items()
            if weights in (None, name) or not name.endswith(".safetensors")
        }
        return Asset(self.key, self.path.parent, store.digest(files), tuple(files))


class Job:
    kind: ClassVar[str]
    version: ClassVar[int] = ATTACK_VERSION

    def key(self, upstream: Upstream) -> str:
        return store.digest([self.kind, self.version, self.identity(upstream)])

    def identity(self, upstream: Upstream) -> Any:
        """All that can change the result, and nothing that only affects how it is computed."""
        raise NotImplementedError

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> JobResult:
        """What the driver is to store at `path`."""
        raise NotImplementedError

    def location(self, run_dir: Path, key: str) -> Path:
        return result_path(run_dir, key)


class ModelJob(Job):
    """Its result is a folder that all runs share: a model, or a resource."""

    version = TRAINING_VERSION

    def location(self, run_dir: Path, key: str) -> Path:
        return model_result_path(key)


def model_result_path(key: str) -> Path:
    return store.home() / "models" / key / "result.json"


def model_lock(folder: Path) -> BaseFileLock:
    """Held while a model is made or removed."""
    return FileLock(folder.with_suffix(".lock"))


@dataclass(eq=False, slots=True)
class Node:
    """A job's place in a plan."""

    name: str
    job: Job
    passes: float  # a rough count of forward passes, each of one text
    needs: dict[str, Node] = field(default_factory=dict)  # by the role that their results play
    model: Hashable = None  # nodes with the same one are best run by the same worker
    tokens: float = 25  # in a typical text
    result: Result | None = None
    failure: str | None = None

    @property
    def cost(self) -> float:
        return self.passes * self.tokens

    @property
    def upstream(self) -> Upstream:
        return {role: node.result for role, node in self.needs.items() if node.result}


def with_built(supplies: Mapping[str, Supply], upstream: Upstream) -> dict[str, Supply]:
    """Each with the folder that the upstream job "resource NAME" built for it, if there is one."""
    made = {name: upstream[role].folder() for name in supplies if (role := f"resource {name}") in upstream}
    found = {name: Found(folder, supplies[name].found.extras) for name, folder in made.items()}
    return {name: Supply(each.resource, found.get(name, each.found)) for name, each in supplies.items()}


def identities(supplies: Mapping[str, Supply], upstream: Upstream) -> dict[str, Any]:
    return {name: supply.identity() for name, supply in with_built(supplies, upstream).items()}
