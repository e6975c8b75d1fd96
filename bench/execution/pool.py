"""Workers, as the scheduler sees them."""

import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch

from ..errors import FatalError, one_line
from ..jobs.base import Job, Node, Upstream
from ..jobs.workspace import Workspace
from ..records.shards import JobResult
from ..registry.registry import describe_error


@dataclass(frozen=True)
class Failure:
    message: str
    worker_died: bool = False  # or must be replaced, so another try may succeed
    fatal: bool = False


type Finished = tuple[Node, JobResult | Failure]
type Listener = Callable[[Node, str, bool], None]  # to the news of a training job


class Pool(Protocol):
    def idle(self) -> list[Hashable]: ...

    def submit(self, worker: Any, node: Node, path: Path) -> None: ...

    def wait(self, listener: Listener) -> Iterator[Finished]:
        """Waits briefly, and yields the jobs that ended."""

    def progress(self) -> dict[Node, float]:
        """The share done of each running job."""


def run_job(job: Job, workspace: Workspace, upstream: Upstream, path: Path) -> JobResult | Failure:
    start = time.monotonic()
    try:
        workspace.cap_memory()
        try:
            result = job.run(workspace, upstream, path)
        except torch.OutOfMemoryError:
            result = None  # its tensors are freed only once the exception is gone
        if result is None:
            workspace.make_room()
            workspace.cap_memory(is_lifted=True)
            result = job.run(workspace, upstream, path)
        outcome: JobResult | Failure = replace(result, seconds=round(time.monotonic() - start, 2))
    except Exception as error:
        outcome = Failure(describe_error(error), fatal=isinstance(error, FatalError))
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as error:  # a broken context fails every later job
        cause = outcome.message if isinstance(outcome, Failure) else outcome.first_error or one_line(error)
        return Failure(f"CUDA failed: {cause}", worker_died=True)
    return outcome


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

    def wait(self, listener: Listener) -> Iterator[Finished]:
        if not self._next:
            time.sleep(0.5)
            return
        node, path = self._next.pop()
        self._workspace.on_news = partial(listener, node)
        outcome = run_job(node.job, self._workspace, node.upstream, path)
        if isinstance(outcome, Failure) and outcome.worker_died:  # only a new process would get a new context
            outcome = Failure(f"`{node.name}`: {outcome.message}. Run the command again to go on", fatal=True)
        yield node, outcome

    def progress(self) -> dict[Node, float]:
        return {}
