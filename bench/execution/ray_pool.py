"""A pool of Ray actors that are replaced when they die or stall."""

import pickle
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..errors import BenchError, last_line
from ..jobs.base import Node
from ..registry.registry import code_to_expect
from .courier import Courier
from .placement import PoolSize
from .pool import Failure, Finished, Listener
from .worker import Worker

POLL_SECONDS = 0.5
FAILED_STARTS = 10  # in a row
UNPICKLABLE = "the plugin cannot be sent to a worker, so make such objects inside its methods"


@dataclass(eq=False)
class _Slot:
    number: int
    actor: Any
    pending: Any  # the call in progress: the first `ready`, or a job
    node: Node | None = None
    beat: tuple[int, float] = (0, 0.0)
    heard: float = field(default_factory=time.monotonic)


class RayPool:
    def __init__(
        self, size: PoolSize, timeout: float, most_workers: int, check_ray: Callable[[], None]
    ) -> None:
        """While all its workers are busy, it asks for one more, up to `most_workers`."""
        workers, threads, gpu_share = size.workers, size.threads, size.gpu_share
        self._size, self._timeout, self._numbers = size, timeout, count()
        self._most_workers, self._check_ray = most_workers, check_ray
        self._here = ray.get_runtime_context().get_node_id()
        on_this_node = NodeAffinitySchedulingStrategy(self._here, soft=False)
        courier = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=3)(Courier)
        self._courier = courier.options(scheduling_strategy=on_this_node).remote()
        self._worker = ray.remote(Worker).options(num_cpus=threads, num_gpus=gpu_share)
        self._slots = [self._new_slot() for _ in range(workers)]
        # The next poll is its retry. Ray's own would fill the terminal once Ray is lost.
        self._ask_beats = self._courier.beats.options(max_task_retries=0).remote
        self._beats = self._ask_beats()
        self._polled = self._last_alive = time.monotonic()
        self._failed_starts = 0
        self._nodes: dict[Path, Node] = {}  # by their results, since news can arrive after a job has ended

    def idle(self) -> list[Hashable]:
        return [slot for slot in self._slots if slot.pending is None]

    def submit(self, worker: _Slot, node: Node, path: Path) -> None:
        self._nodes[path] = node
        try:
            worker.pending = worker.actor.run.remote(node.job, node.upstream, path)
        except (TypeError, pickle.PicklingError) as error:
            worker.pending = ray.put(Failure(f"{UNPICKLABLE}: {error.__cause__ or last_line(error)}"))
        worker.node, worker.beat, worker.heard = node, (worker.beat[0], 0.0), time.monotonic()

    def wait(self, listener: Listener) -> Iterator[Finished]:
        self._check_ray()
        # A request that waits makes a cluster scale up, and is met when a node joins.
        if len(self._slots) < self._most_workers and all(slot.node for slot in self._slots):
            self._slots.append(self._new_slot())
        busy = {slot.pending: slot for slot in self._slots if slot.pending is not None}
        if not busy:
            time.sleep(POLL_SECONDS)
        elif ray.wait(list(busy), timeout=POLL_SECONDS)[0]:
            for call in ray.wait(list(busy), num_returns=len(busy), timeout=0)[0]:
                yield from self._collect(busy[call])
        yield from self._watch(listener)

    def progress(self) -> dict[Node, float]:
        return {slot.node: slot.beat[1] for slot in self._slots if slot.node}

    def close(self) -> None:
        with suppress(BenchError):  # a lost Ray would never answer
            self._check_ray()
            for actor in (*(slot.actor for slot in self._slots), self._courier):
                ray.kill(actor)

    def _new_slot(self) -> _Slot:
        number, size = next(self._numbers), self._size
        actor = self._worker.remote(
            number, self._courier, self._here, size.threads, size.gpu_share, code_to_expect()
        )
        return _Slot(number, actor, actor.ready.remote())

    def _replace(self, slot: _Slot) -> None:
        ray.kill(slot.actor)
        self._slots[self._slots.index(slot)] = self._new_slot()

    def _collect(self, slot: _Slot) -> Iterator[Finished]:
        node, call = slot.node, slot.pending
        slot.node = slot.pending = None
        try:
            outcome, self._failed_starts = ray.get(call), 0
            if isinstance(outcome, Failure) and outcome.worker_died:
                self._replace(slot)
        except ray.exceptions.RayTaskError as error:  # the job did not unpickle there
            outcome = Failure(f"the worker could not load the job: {last_line(error)}")
        except ray.exceptions.RayError as error:
            self._check_ray()
            outcome = Failure("its worker died, perhaps for lack of memory", worker_died=True)
            self._failed_starts += node is None
            if self._failed_starts > FAILED_STARTS:
                raise BenchError(f"workers keep failing as they start: {last_line(error)}") from error
            self._replace(slot)
        if node:
            yield node, outcome

    def _watch(self, listener: Listener) -> Iterator[Finished]:
        now = time.monotonic()
        if now - self._polled > POLL_SECONDS and ray.wait([self._beats], timeout=0)[0]:
            beats, news = {}, []
            with suppress(ray.exceptions.RayError):
                beats, news = ray.get(self._beats)
            self._beats, self._polled = self._ask_beats(), now
            for path, text, ends_epoch in news:
                listener(self._nodes[path], text, ends_epoch)
            for slot in self._slots:
                if (beat := beats.get(slot.number, slot.beat))[0] != slot.beat[0]:
                    slot.beat, slot.heard = beat, now
        for slot in list(self._slots):
            if slot.node and now - slot.heard > self._timeout:
                self._replace(slot)
                yield slot.node, Failure(f"it made no progress for {self._timeout:g} seconds (see --timeout)")
        if any(slot.node or slot.pending is None for slot in self._slots):
            self._last_alive = now
        elif now - self._last_alive > self._timeout:
            raise BenchError(
                f"the cluster has granted no worker for {self._timeout:g} seconds (see --timeout)"
            )
