"""A grid ten times the size of `full`, with jobs that only sleep, on 8 logical GPUs."""

import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import ray

from bench.execution.cluster import Cluster, embedded_ray
from bench.execution.placement import Placement
from bench.execution.progress import Progress
from bench.execution.scheduler import Scheduler
from bench.jobs.base import Job, Upstream
from bench.jobs.workspace import Workspace
from bench.planning.plan import Plan
from bench.records.shards import JobResult, Precision
from bench.request import Request
from bench.resources.finder import Finder

from .sides import peak_megabytes

GPUS, SEEDS = 8, 30


@dataclass(frozen=True, slots=True)
class Sleep(Job):
    kind: ClassVar[str] = "sleep"
    name: str
    seconds: float

    def identity(self, upstream: Upstream) -> Any:
        return self.name

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> JobResult:
        start = time.time()
        time.sleep(self.seconds)
        return JobResult("", facts={"from": start, "to": time.time()})


def measure(seconds: float) -> list[dict[str, Any]]:
    """The jobs' sleeps follow their planned costs, and would take `seconds` on fully used GPUs."""
    start = time.perf_counter()
    grid = Request.for_grid("full", {"seeds": list(range(SEEDS))}).grid
    nodes = Plan(grid, Finder(Path(), dry_run=True), Precision()).nodes
    planning = time.perf_counter() - start
    per_cost = seconds * GPUS / sum(node.cost for node in nodes)
    for node in nodes:
        node.job = Sleep(node.name, node.cost * per_cost)
    memory: list[float] = []
    with (
        embedded_ray(num_cpus=GPUS, num_gpus=GPUS),
        Cluster(Placement()) as cluster,
        tempfile.TemporaryDirectory() as out,
    ):
        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
        pool = cluster.start_pool(len(nodes))
        while len(pool.idle()) < GPUS:
            list(pool.wait())
        with Progress(nodes) as progress:
            Scheduler(nodes, Path(out), progress).run(lambda: pool, lambda: memory.append(peak_megabytes()))
    spans = [
        (node.result.stored.facts["from"], node.result.stored.facts["to"]) for node in nodes if node.result
    ]
    elapsed = max(end for _, end in spans) - min(start for start, _ in spans)
    return [
        {
            "jobs": len(spans),
            "seconds to plan": round(planning, 1),
            "seconds to run": round(elapsed),
            "GPUs busy": f"{sum(end - start for start, end in spans) / elapsed / GPUS:.1%}",
            "driver's peak MB: start, middle, end": [round(memory[at]) for at in (0, len(memory) // 2, -1)],
        }
    ]
