"""What every job has: an identity, from which its key follows, and a result."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from .. import store
from ..assets import Asset

if TYPE_CHECKING:
    from .workspace import Workspace

# Raise one of these when a change to the harness alters such a job's result, so that it is done again.
TRAINING_VERSION = 2
ATTACK_VERSION = 2
# Raise this too when the records of ordinary models change, so that older ones no longer merge with them.
# tests/test_golden.py fails until all three are right.
COMPARISON_VERSION = 1

Upstream = Mapping[str, "Result"]


@dataclass(frozen=True, slots=True)
class Result:
    key: str
    path: Path  # of its JSON file, on the driver
    facts: dict[str, Any]  # that file's content, less the records

    @property
    def digest(self) -> str:
        return self.facts["digest"]

    @property
    def file(self) -> Asset:
        return Asset(self.key, self.path, self.digest)

    def model(self, weights: str) -> Asset:
        """A stored model's folder, with just one of its weight files."""
        files = {name: about["digest"] for name, about in self.facts["files"].items()}
        files = {
            name: digest
            for name, digest in files.items()
            if name == weights or not name.endswith(".safetensors")
        }
        return Asset(self.key, self.path.parent, store.digest(files), tuple(files))


class Job:
    kind: ClassVar[str]

    def identity(self, upstream: Upstream) -> Any:
        """All that can change the result, and nothing that only affects how it is computed."""
        raise NotImplementedError

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> dict[str, Any]:
        """The content for the driver to store at `path`, with a `digest` of what matters in it."""
        raise NotImplementedError

    def location(self, run_dir: Path, key: str) -> Path:
        return store.result_path(run_dir, key)


class ModelJob(Job):
    """Its result is a folder that all runs share."""

    def location(self, run_dir: Path, key: str) -> Path:
        return model_result_path(key)


def model_result_path(key: str) -> Path:
    return store.home() / "models" / key / "result.json"


@dataclass(eq=False, slots=True)
class Node:
    """A job's place in a plan."""

    name: str
    job: Job
    cost: float  # in rough forward passes of one text
    needs: dict[str, Node] = field(default_factory=dict)  # by the role that their results play
    model: Hashable = None  # nodes with the same one are best run by the same worker
    result: Result | None = None
    failure: str | None = None

    @property
    def upstream(self) -> Upstream:
        return {role: node.result for role, node in self.needs.items() if node.result}


def with_digest(records: list[dict[str, Any]]) -> dict[str, Any]:
    errors = [
        f"example {record['example_id']} raised an error: {record['note']}"
        for record in records
        if record.get("outcome") == "error"
    ]
    found = {"errors": len(errors), "first_error": errors[0]} if errors else {}
    return {"digest": store.digest(records), **found, "records": records}


def save_result(path: Path, key: str, content: dict[str, Any]) -> Result:
    store.write_json(path, content)
    return Result(key, path, {name: value for name, value in content.items() if name != "records"})


def load_result(path: Path, key: str) -> Result:
    """Raises DamagedFile if the result, or a file that it lists, is not as it was written."""
    content = store.read_json(path)
    if "digest" not in content or (
        "records" in content and store.digest(content.pop("records")) != content["digest"]
    ):
        raise store.DamagedFile(f"{path} was changed after it was written")
    for name, about in content.get("files", {}).items():
        if not (path.parent / name).is_file() or (path.parent / name).stat().st_size != about["bytes"]:
            raise store.DamagedFile(f"{path.parent / name} is missing or cut short")
    return Result(key, path, content)
