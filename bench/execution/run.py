"""A run from its grid to its manifest."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import BenchError
from ..grid.grid import Grid
from ..grid.reading import built_in_names, read_grid
from ..planning.describe import describe_run
from ..planning.plan import Plan
from ..resources.finder import Finder
from .cluster import Cluster, RayLost
from .placement import Placement
from .progress import Progress
from .scheduler import Scheduler
from .stopping import stopping_on_sigterm

SECONDS_BETWEEN_MANIFESTS = 120


@contextmanager
def run_grid(
    grid: Grid,
    out: Path,
    data_dir: Path | None,
    placement: Placement,
    command: str,
    check: Callable[[Plan], None] = lambda _: None,
) -> Iterator[Plan]:
    """Checks the plan, runs its jobs and yields it, while no other run can use `out`."""
    out = out.expanduser().absolute()
    with stopping_on_sigterm(), Cluster(placement, grid.file.needs_gpu) as cluster:
        hardware = cluster.hardware
        if grid.file.needs_gpu and not hardware.gpus:
            others = [name for name in built_in_names() if not read_grid(name).get("needs_gpu")]
            raise BenchError(
                f"the grid {grid.name} needs a GPU, and there is none. For a CPU: {', '.join(others)}. "
                "To run it anyway: --set grid.needs_gpu=false"
            )
        cluster.enter_context(exclusive(out))
        plan = Plan(grid, Finder(out, data_dir), hardware.precision(grid.file.precision, grid.protocol.score))
        check(plan)
        written = time.monotonic()

        def write_manifest(every: float = SECONDS_BETWEEN_MANIFESTS) -> None:
            nonlocal written
            if time.monotonic() - written >= every:
                describe_run(plan, command, hardware.name).write(out)
                written = time.monotonic()

        with Progress(plan.nodes) as progress:
            for dataset in plan.datasets:
                for note in dataset.prepared.data.notes:
                    progress.say(f"{dataset.spec.name}: {note}")
            try:
                scheduler = Scheduler(plan.nodes, out, progress)
                scheduler.run(lambda: cluster.start_pool(len(plan.nodes)), write_manifest)
            except KeyboardInterrupt, RayLost:
                write_manifest(0)
                raise
        write_manifest(0)
        yield plan


@contextmanager
def exclusive(out: Path, advice: str = "wait for it, or choose another --out") -> Iterator[None]:
    try:
        held = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise BenchError(f"another run is using {out}: {advice}") from None
    except OSError as error:
        raise BenchError(f"cannot write to {out}: {error.strerror}") from error
    with held:
        for leftover in (*out.glob(".*.partial"), *out.glob("*/.*.partial")):
            leftover.unlink()
        yield
