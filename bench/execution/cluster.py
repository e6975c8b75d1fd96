"""Where a run's jobs go: an embedded Ray, an existing cluster, or this process."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from tempfile import TemporaryDirectory, gettempdir
from typing import Any
from unittest import mock

from ..errors import BenchError, last_line
from ..jobs.hardware import Hardware, probe
from ..printing import say
from ..registry.registry import modules_to_ship
from .placement import Placement, local_pool_size, pool_size
from .pool import InlinePool, Pool
from .stopping import take_over_sigterm

# The object store is small, since the embedded Ray passes only small messages.
EMBEDDED: Any = {"include_dashboard": False, "logging_level": logging.ERROR, "object_store_memory": 2**28}
MAX_TEMP_PATH = 20


class RayLost(BenchError):
    pass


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
        TemporaryDirectory(prefix="ray-", dir=_short_temp_folder(), ignore_cleanup_errors=True) as folder,
    ):
        try:
            yield ray.init("local", _temp_dir=folder, **EMBEDDED, **options)
        finally:
            ray.shutdown()


def _short_temp_folder() -> str:
    """Ray puts its sockets there, and the path of a socket has at most 107 bytes."""
    return gettempdir() if len(os.fsencode(gettempdir())) <= MAX_TEMP_PATH else "/tmp"


def _require_embedded() -> None:
    from ray._private import worker

    lost = [name for name, _ in worker._global_node.dead_processes() if name in ("gcs_server", "raylet")]
    if lost:
        raise RayLost(f"the local Ray was lost (its {lost[0]} ended): run the command again to go on")


class Cluster(ExitStack):
    """Starts nothing until it is asked for a pool, or for the hardware of an existing cluster."""

    def __init__(self, placement: Placement, needs_gpu: bool = False) -> None:
        super().__init__()
        self.placement, self._needs_gpu = placement, needs_gpu
        is_joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self.address = placement.address or os.environ.get("RAY_ADDRESS", "").removesuffix("local")
        self.is_external = placement.workers != 0 and bool(self.address or is_joined)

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
            size = local_pool_size(self.placement, self.hardware, jobs)
            self.enter_context(embedded_ray(num_cpus=size.workers * size.threads, num_gpus=size.gpus))
        for module in modules_to_ship():
            ray.cloudpickle.register_pickle_by_value(module)
        take_over_sigterm()  # from Ray
        may_grow = self.is_external and not (self.placement.workers or self.placement.gpus)
        check = (lambda: None) if self.is_external else _require_embedded
        pool = RayPool(size, self.placement.timeout, jobs * may_grow, check)
        self.callback(pool.close)
        return pool

    def _probe_cluster(self) -> Hardware:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if not ray.is_initialized():
            self._join(self.address)
            take_over_sigterm()
        kind = (
            "GPU" if self._needs_gpu or self.placement.gpus or ray.cluster_resources().get("GPU") else "CPU"
        )
        task = ray.remote(num_cpus=0, max_calls=1)(probe)
        try:
            if not ray.cluster_resources().get(kind):
                say(f"The cluster has no {kind} yet. Waiting for it to start a worker node.")
                ray.get(task.options(**{f"num_{kind.lower()}s": 1}).remote(), timeout=self.placement.timeout)
            # Only the nodes that will do the work count, and the driver's may be none of them.
            nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(kind)]
            gpus, cpus = (
                int(sum(node["Resources"].get(name, 0) for node in nodes)) for name in ("GPU", "CPU")
            )
            places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
            share = 0.01 * (kind == "GPU")
            calls = [task.options(num_gpus=share, scheduling_strategy=each).remote() for each in places]
            found = ray.get(calls, timeout=self.placement.timeout)
        except ray.exceptions.GetTimeoutError:
            waited = f"{self.placement.timeout:g} seconds (see --timeout)"
            raise BenchError(f"the cluster granted no {kind} in {waited}") from None
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), BenchError):
                raise cause from None
            raise BenchError(f"every node needs this package installed: {last_line(error)}") from error
        if len({each.has_cuda for each in found}) > 1:
            raise BenchError("torch can use the GPUs of only some nodes: install the same build on all")
        name = f"a Ray cluster with {cpus} CPUs and {gpus} GPUs; one node has {found[0].name}"
        has_bfloat16, memory = (
            all(each.has_bfloat16 for each in found),
            min(each.gpu_gigabytes for each in found),
        )
        return Hardware(name, found[0].has_cuda, has_bfloat16, gpus, memory)

    def _join(self, address: str) -> None:
        import ray

        if "://" in address:
            raise BenchError(
                "--address and RAY_ADDRESS take HOST:PORT or auto, and the command must run on a node of the "
                "cluster, as it does under `ray job submit`"
            )
        try:
            if address != "auto":  # Ray itself would retry a wrong address for many minutes
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            ray.init(address, logging_level=logging.ERROR)
        except (OSError, ValueError, ray.exceptions.RayError) as error:
            raise BenchError(f"cannot join the Ray cluster at {address}: {error}") from error
        self.callback(ray.shutdown)
