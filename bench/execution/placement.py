"""How many workers a run gets, and how large each is."""

import math
import os
from dataclasses import dataclass
from typing import NamedTuple

from ..jobs.hardware import Hardware, usable_cores
from ..registry.plugin import setting

GIGABYTES_PER_CPU_WORKER = 4
GIGABYTES_PER_GPU_WORKER = 16
MAX_WORKERS_PER_GPU = 4
CORES_PER_THREAD = 8  # a job gets one thread for each 8 cores of the machine


@dataclass(frozen=True, kw_only=True)
class Placement:
    """How a run is spread out. None of it changes a result, but for rounding if `threads` differs."""

    address: str | None = None
    workers: int | None = setting(None, ge=0)  # 0: in this process, without Ray
    threads: int | None = setting(None, ge=1)
    gpus: int | None = setting(None, ge=1)
    workers_per_gpu: int | None = setting(None, ge=1)
    timeout: float = setting(1800, gt=0)  # seconds without progress, after which a job fails


class PoolSize(NamedTuple):
    workers: int
    threads: int  # for each worker
    gpus: int = 0
    gpu_share: float = 0.0  # for each worker


def pool_size(
    placement: Placement, hardware: Hardware, cores: int, jobs: int, gigabytes: float | None = None
) -> PoolSize:
    """`gigabytes` is this machine's memory, or None for a cluster, whose cores lie on many machines."""
    if gpus := placement.gpus or hardware.gpus:
        threads = placement.threads or 1
        by_memory = int(hardware.gpu_gigabytes // GIGABYTES_PER_GPU_WORKER)
        fitting = max(1, min(by_memory, MAX_WORKERS_PER_GPU, cores // threads // gpus))
        per_gpu = placement.workers_per_gpu or math.ceil((placement.workers or 0) / gpus) or fitting
        # Ray counts shares in ten-thousandths, and thirds must still fit.
        share = math.floor(1e4 / per_gpu) / 1e4
        return PoolSize(min(placement.workers or gpus * per_gpu, jobs), threads, gpus, share)
    threads = placement.threads or (max(1, cores // CORES_PER_THREAD) if gigabytes else 1)
    room = min(cores // threads, round(gigabytes / GIGABYTES_PER_CPU_WORKER) if gigabytes else cores)
    return PoolSize(min(placement.workers or max(1, room), jobs), threads)


def local_pool_size(placement: Placement, hardware: Hardware, jobs: int) -> PoolSize:
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return pool_size(placement, hardware, usable_cores(), jobs, gigabytes)
