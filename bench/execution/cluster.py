"""Where a run's jobs go: an embedded Ray, an existing cluster, or this process."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any
from unittest import mock

from ..errors import BenchError, last_line
from ..jobs.hardware import Hardware, probe, usable_cores
from ..registry.registry import modules_to_ship
from .placement import Placement, pool_size
from .pool import InlinePool, Pool

# The object store is small, since the embedded Ray passes only small messages.
EMBEDDED: Any = {"include_dashboard": False, "logging_level": logging.ERROR, "object_store_memory": 2**28}
PROBE_SECONDS = 60


@contextmanager
def embedded_ray(**options: Any) -> Iterator[Any]:
    """A Ray for this run alone: on loopback, with its token, and with no dashboard or usage statistics."""
    import ray
    from ray._private import node, ray_constants

    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, settings),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and statistics off, this process asks cloud metadata addresses where it is.
        mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None),
    ):
        try:
            yield ray.init("local", **EMBEDDED, **options)
        finally:
            ray.shutdown()


class Cluster(ExitStack):
    """Starts nothing until it is asked for a pool, or for the hardware of an existing cluster."""

    def __init__(self, placement: Placement) -> None:
        super().__init__()
        self.placement = placement
        is_joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self.is_external = placement.workers != 0 and bool(placement.address or is_joined)

    @cached_property
    def hardware(self) -> Hardware:
        found = self._probe_cluster() if self.is_external else probe()
        if (self.placement.gpus or 0) > found.gpus:
            place = "the cluster" if self.is_external else "this machine"
            raise BenchError(f"--gpus {self.placement.gpus} cannot be met: {place} has {found.gpus}")
        return found

    def start_pool(self, jobs: int) -> Pool:
        if self.placement.workers == 0:
            return InlinePool(self.placement.threads)
        import ray

        from .ray_pool import RayPool

        if self.is_external:
            size = pool_size(self.placement, self.hardware, int(ray.cluster_resources().get("CPU", 0)), jobs)
        else:
            gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
            size = pool_size(self.placement, self.hardware, usable_cores(), jobs, gigabytes)
            self.enter_context(embedded_ray(num_cpus=size.workers * size.threads, num_gpus=size.gpus))
        for module in modules_to_ship():
            ray.cloudpickle.register_pickle_by_value(module)
        pool = RayPool(size.workers, size.threads, size.gpu_share, self.placement.timeout)
        self.callback(pool.close)
        return pool

    def _probe_cluster(self) -> Hardware:
        import ray

        if not ray.is_initialized():
            self._join(str(self.placement.address))
        totals = ray.cluster_resources()
        gpus = int(totals.get("GPU", 0))
        task = ray.remote(num_cpus=0, num_gpus=0.01 if gpus else 0, max_calls=1)(probe)
        try:
            found = ray.get(task.remote(), timeout=PROBE_SECONDS)
        except ray.exceptions.GetTimeoutError:
            raise BenchError(
                f"the cluster granted no {'GPU' if gpus else 'worker'} in {PROBE_SECONDS} s: is it busy?"
            ) from None
        except ray.exceptions.RayError as error:
            raise BenchError(f"every node needs this package installed: {last_line(error)}") from error
        name = f"a Ray cluster with {totals.get('CPU', 0):g} CPUs and {gpus} GPUs; one node has {found.name}"
        return Hardware(name, found.has_cuda, found.has_bfloat16, gpus, found.gpu_gigabytes)

    def _join(self, address: str) -> None:
        import ray

        if "://" in address:
            raise BenchError(
                "--address takes HOST:PORT or auto, and the command must run on a node of the cluster"
            )
        try:
            if address != "auto":  # Ray itself would retry a wrong address for many minutes
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            ray.init(address, logging_level=logging.ERROR)
        except (OSError, ValueError, ray.exceptions.RayError) as error:
            raise BenchError(f"cannot join the Ray cluster at {address}: {error}") from error
        self.callback(ray.shutdown)
