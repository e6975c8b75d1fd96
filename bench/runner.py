"""A run from start to end: plan, jobs, manifest, report."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from . import store
from .errors import BenchError
from .execution.cluster import Cluster
from .execution.placement import Placement
from .execution.progress import Progress
from .execution.scheduler import Scheduler
from .grid import dry_run
from .grid.files import built_in_names, read_grid
from .grid.grid import Grid
from .grid.inputs import Inputs
from .grid.manifest import describe_run
from .grid.plan import Plan
from .jobs.hardware import Precision
from .reporting.model import Results
from .reporting.results import load_results
from .reporting.write import write_report

SECONDS_BETWEEN_MANIFESTS = 120


@dataclass
class Run:
    plan: Plan
    results: Results
    table: pd.DataFrame
    problems: list[str]  # empty if every cell finished without an error


def describe_plan(grid: Grid, out: Path, data_dir: Path | None) -> Iterator[str]:
    outline = dry_run.Outline(grid, data_dir, out)
    return dry_run.describe(Plan(outline, Precision()).nodes, outline)


def run_grid(grid: Grid, out: Path, data_dir: Path | None, placement: Placement, command: str) -> Run:
    out = out.expanduser().absolute()
    with Cluster(placement) as cluster:
        hardware = cluster.hardware
        if grid.file.needs_gpu and not hardware.gpus:
            others = [name for name in built_in_names() if not read_grid(name).get("needs_gpu")]
            raise BenchError(
                f"the grid {grid.name} needs a GPU, and there is none. For a CPU: {', '.join(others)}. "
                "To run it anyway: --set grid.needs_gpu=false"
            )
        cluster.enter_context(_exclusive(out))
        plan = Plan(Inputs(grid, data_dir, out), hardware.precision(grid.file.precision))
        written = time.monotonic()

        def write_manifest(every: float = SECONDS_BETWEEN_MANIFESTS) -> None:
            nonlocal written
            if time.monotonic() - written >= every:
                store.write_json(out / store.MANIFEST, describe_run(plan, command, hardware.name))
                written = time.monotonic()

        with Progress(plan.nodes) as progress:
            for dataset in plan.datasets:
                for note in dataset.prepared.data.notes:
                    progress.say(f"{dataset.spec.name}: {note}")
            try:
                Scheduler(plan.nodes, out, progress).run(
                    lambda: cluster.start_pool(len(plan.nodes)), write_manifest
                )
            except KeyboardInterrupt:
                write_manifest(0)
                raise
        write_manifest(0)
        results = load_results([out])
        return Run(plan, results, write_report(results, out), _problems(plan))


def _problems(plan: Plan) -> list[str]:
    failures = [node.failure for node in plan.nodes if node.failure]
    facts = [node.result.facts for node in plan.nodes if node.result]
    errors = [each["first_error"] for each in facts if each.get("errors")]
    return list(dict.fromkeys(failures + errors))


@contextmanager
def _exclusive(out: Path) -> Iterator[None]:
    lock = FileLock(out / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise BenchError(f"another run is using {out}: wait for it, or choose another --out") from None
    except OSError as error:
        raise BenchError(f"cannot write to {out}: {error.strerror}") from error
    try:
        for leftover in (*out.glob(".*.partial"), *out.glob("*/.*.partial")):
            leftover.unlink()
        yield
    finally:
        lock.release()
