"""What a job finds where it runs: a device, its files, and the models loaded by earlier jobs."""

import ctypes
import gc
import os
import platform
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from ..assets import Asset
from ..records.shards import Precision
from ..resources.bundle import Resources, Supply
from .hardware import has_cuda

KEPT_OF_A_KIND = {"victim": 2}  # a row's and a surrogate; of anything else, one
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def tune_process(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # a softmax over a vocabulary is full of them, and each is slow
    gc.set_threshold(100_000)  # a search makes many tuples and no cycles, so collecting often finds nothing
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each large tensor is mapped and faulted in afresh, which costs a tenth of the time.
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**29)


class Workspace:
    """On the driver's own disk. `execution.worker` has the one for other nodes."""

    def __init__(self, on_progress: Callable[[float], None] = lambda _: None) -> None:
        self.on_progress = on_progress
        self.on_news: Callable[[str, bool], None] = lambda *_: None  # as in the training loop
        self.gpu_share = 1.0  # of the GPU's memory that its jobs may take
        self._kept: dict[Hashable, OrderedDict[Hashable, Any]] = {}

    @cached_property
    def device(self) -> str:
        return "cuda" if has_cuda() else "cpu"

    def cap_memory(self, is_lifted: bool = False) -> None:
        """Torch keeps all the memory that it has ever used, which would starve the GPU's other workers."""
        if self.device == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.set_per_process_memory_fraction(1.0 if is_lifted else self.gpu_share)

    def fetch(self, asset: Asset) -> Path:
        return asset.path

    def open_folder(self, folder: Path) -> Path:
        """Where to write what belongs in the driver's `folder`. It holds what an earlier try left there."""
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def upload(self, file: Path, folder: Path) -> None:
        """Brings a file written in `open_folder(folder)` to the driver."""

    def close_folder(self, local: Path, folder: Path, keep: list[str]) -> None:
        """Deletes all but the files named in `keep`."""
        for file in local.iterdir():
            if file.name not in keep:
                file.unlink()

    def keep[Kept](self, key: tuple[Any, ...], make: Callable[[], Kept]) -> Kept:
        """`make()`, or what it gave before. The key's first item is the kind of thing."""
        kept = self._kept.setdefault(key[0], OrderedDict())
        if key not in kept:
            if len(kept) >= KEPT_OF_A_KIND.get(key[0], 1):
                kept.popitem(last=False)
            # Loading may draw random numbers, and whether it happens depends on what ran here before.
            with torch.random.fork_rng([]):
                kept[key] = make()
        kept.move_to_end(key)
        return kept[key]

    def make_room(self) -> None:
        self._kept.clear()

    def resources(self, supplies: Mapping[str, Supply], max_length: int, precision: Precision) -> Resources:
        return Resources(supplies, self.device, max_length, precision, self.fetch, self.keep)
