"""Workers, as the scheduler sees them."""

import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import torch

from ..errors import FatalError
from ..jobs.base import Job, Node, Upstream
from ..jobs.workspace import Workspace
from ..records.shards import JobResult
from ..registry.registry import describe_error


@dataclass(frozen=True)
class Failure:
    message: str
    worker_died: bool = False  # so another try may succeed
    fatal: bool = False


type Finished = tuple[Node, JobResult | Failure]


class Pool(Protocol):
    def idle(self) -> list[Hashable]: ...

    def submit(self, worker: Any, node: Node, path: Path) -> None: ...

    def wait(self) -> Iterator[Finished]:
        """Waits briefly, and yields the jobs that ended."""

    def progress(self) -> dict[Node, float]:
        """The share done of each running job."""


def run_job(job: Job, workspace: Workspace, upstream: Upstream, path: Path) -> JobResult | Failure:
    start = time.monotonic()
    try:
        return replace(job.run(workspace, upstream, path), seconds=round(time.monotonic() - start, 2))
    except Exception as error:
        return Failure(describe_error(error), fatal=isinstance(error, FatalError))


class InlinePool:
    """One job at a time, in this process."""

    def __init__(self, threads: int | None) -> None:
        if threads:
            torch.set_num_threads(threads)
        self._workspace = Workspace()
        self._next: list[tuple[Node, Path]] = []

    def idle(self) -> list[Hashable]:
        return [] if self._next else ["inline"]

    def submit(self, worker: Any, node: Node, path: Path) -> None:
        self._next.append((node, path))

    def wait(self) -> Iterator[Finished]:
        if not self._next:
            time.sleep(0.5)
            return
        node, path = self._next.pop()
        yield node, run_job(node.job, self._workspace, node.upstream, path)

    def progress(self) -> dict[Node, float]:
        return {}
