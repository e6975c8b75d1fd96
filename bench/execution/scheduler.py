"""Runs a plan: each job once its inputs exist, the longest chains first, and nothing already stored."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import count
from pathlib import Path

from filelock import BaseFileLock, Timeout

from .. import store
from ..errors import BenchError, FatalError
from ..jobs.base import ModelJob, Node, Result, model_lock
from ..records.json_file import DamagedFile
from ..records.shards import JobResult
from .pool import Failure, Pool
from .progress import Progress

TRIES = 3
_Queued = tuple[float, int, Node]


class Scheduler:
    def __init__(self, nodes: list[Node], run_dir: Path, progress: Progress) -> None:
        """`nodes` lists every job after those that it needs."""
        self.run_dir, self.progress = run_dir, progress
        self.followers: dict[Node, list[Node]] = defaultdict(list)
        self.urgency: dict[Node, float] = {}
        for node in reversed(nodes):
            chains = (self.urgency[each] for each in self.followers.get(node, ()))
            self.urgency[node] = node.cost + max(chains, default=0)
            for needed in node.needs.values():
                self.followers[needed].append(node)
        self.unmet = {node: len(node.needs) for node in nodes}
        self.unblocked = deque(node for node in nodes if not node.needs)
        self.ready: dict[Node, str] = {}  # with its key
        self.queue: list[_Queued] = []
        self.queue_by_model: dict[Hashable, list[_Queued]] = defaultdict(list)
        self.running: dict[Node, tuple[str, BaseFileLock | None]] = {}
        self.loaded: dict[Hashable, Hashable] = {}  # each worker's last model
        self.tries: Counter[Node] = Counter()
        self.awaited: set[Node] = set()
        self._order = count()

    def run(self, start_pool: Callable[[], Pool], on_tick: Callable[[], None] = lambda: None) -> None:
        """Leaves a `result` or a `failure` on every node. The pool is started only if there is work."""
        pool = None
        try:
            while self._admit() or self.running:
                pool = pool or start_pool()
                self._dispatch(pool)
                ended = list(pool.wait(self.progress.tell))
                self._dispatch(pool)  # before results are written, so that no worker waits for the disk
                for node, outcome in ended:
                    self._finish(node, outcome)
                self.progress.update(pool.progress())
                on_tick()
        finally:
            for _, lock in self.running.values():
                if lock:
                    lock.release()

    def _admit(self) -> bool:
        while self.unblocked:
            node = self.unblocked.popleft()
            key = node.job.key(node.upstream)
            if not self._reuse(node, key):
                self._enqueue(node, key)
        return bool(self.ready)

    def _enqueue(self, node: Node, key: str) -> None:
        self.ready[node] = key
        entry = (-self.urgency[node], next(self._order), node)
        heapq.heappush(self.queue, entry)
        if node.model is not None:
            heapq.heappush(self.queue_by_model[node.model], entry)

    def _reuse(self, node: Node, key: str) -> bool:
        path = node.job.location(self.run_dir, key)
        if not path.is_file():
            return False
        try:
            result = Result(key, path, JobResult.read(path))
        except DamagedFile as error:
            self.progress.say(f"{str(error).partition(';')[0]}: running `{node.name}` again")
            path.unlink()
            return False
        if result.stored.errors:  # their cause may have passed
            return False
        node.result = result
        self._release(node, reused=True)
        return True

    def _dispatch(self, pool: Pool) -> None:
        busy_elsewhere = []
        for worker in pool.idle():
            while node := self._take(worker):
                key = self.ready.pop(node)
                path = node.job.location(self.run_dir, key)
                lock = model_lock(path.parent) if isinstance(node.job, ModelJob) else None
                try:
                    if lock:
                        lock.acquire(blocking=False)
                except Timeout:  # another run is training the same model
                    busy_elsewhere.append((node, key))
                    if node not in self.awaited:
                        self.awaited.add(node)
                        self.progress.say(f"`{node.name}` waits for another run that trains that model")
                    continue
                except OSError as error:
                    raise BenchError(
                        f"cannot write to {store.home()}: {error.strerror}; set BENCH_HOME"
                    ) from error
                if self._reuse(node, key):
                    if lock:
                        lock.release()
                    continue
                self.running[node], self.loaded[worker] = (key, lock), node.model
                pool.submit(worker, node, path)
                break
        for node, key in busy_elsewhere:
            self._enqueue(node, key)

    def _take(self, worker: Hashable) -> Node | None:
        """The most urgent job, unless one nearly as urgent uses the model that this worker has loaded."""
        best = self._top(self.queue)
        familiar = self._top(self.queue_by_model.get(self.loaded.get(worker), []))
        return familiar if best and familiar and 4 * self.urgency[familiar] >= self.urgency[best] else best

    def _top(self, heap: list[_Queued]) -> Node | None:
        while heap and heap[0][2] not in self.ready:
            heapq.heappop(heap)
        return heap[0][2] if heap else None

    def _finish(self, node: Node, outcome: JobResult | Failure) -> None:
        key, lock = self.running[node]
        self.tries[node] += 1
        if not isinstance(outcome, Failure):
            outcome.write(path := node.job.location(self.run_dir, key))
            node.result = Result(key, path, replace(outcome, records=None))
            self._release(node, reused=False)
        elif outcome.fatal:
            raise FatalError(outcome.message)
        elif outcome.worker_died and self.tries[node] < TRIES:
            self.progress.say(f"`{node.name}` lost its worker, and will be tried again: {outcome.message}")
            self._enqueue(node, key)
        else:
            self.progress.say(f"`{node.name}` failed: {outcome.message}")
            self._fail(node, f"{node.job.kind} failed: {outcome.message}")
        del self.running[node]
        if lock:
            lock.release()

    def _release(self, node: Node, reused: bool) -> None:
        self.progress.settle(node, worked=not reused)
        for follower in reversed(self.followers.get(node, [])):
            self.unmet[follower] -= 1
            if not self.unmet[follower]:
                self.unblocked.append(follower)

    def _fail(self, node: Node, message: str) -> None:
        if node.failure is None:
            node.failure = message
            self.progress.settle(node, worked=False)
            for follower in self.followers.get(node, []):
                self._fail(follower, message)
