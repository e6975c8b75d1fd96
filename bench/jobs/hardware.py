"""What a machine can compute with."""

import os
import platform
import warnings
from dataclasses import dataclass
from pathlib import Path

from ..errors import FatalError, one_line
from ..records.shards import Precision


@dataclass(frozen=True)
class Hardware:
    name: str
    has_cuda: bool
    has_bfloat16: bool
    gpus: int = 0
    gpu_gigabytes: float = 0.0

    def precision(self, setting: str, score: str) -> Precision:
        """A search on a CPU that follows 1 - p keeps float32, as TextAttack does."""
        if setting == "float32":
            return Precision()
        fastest = "bfloat16" if self.has_bfloat16 else "float32"  # float16 would need loss scaling to train
        return Precision(fastest, "float16" if self.has_cuda else fastest if score == "margin" else "float32")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_cuda() -> bool:
    """Raises if the machine has a GPU that this torch should be able to use, and cannot."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        if torch.cuda.is_available() or not torch.cuda.device_count():  # the count asks the driver alone
            return torch.cuda.is_available()
    try:
        torch.cuda.init()
    except RuntimeError as error:
        raise FatalError(
            f"{platform.node()} has a GPU that torch {torch.__version__} cannot use: {one_line(error)} "
            "Update the driver, or install a torch for an older CUDA. "
            "To use the CPU, set CUDA_VISIBLE_DEVICES to nothing"
        ) from error
    return True


def probe() -> Hardware:
    import torch

    if has_cuda():
        gpu = torch.cuda.get_device_properties(0)
        return Hardware(gpu.name, True, gpu.major >= 8, torch.cuda.device_count(), gpu.total_memory / 2**30)
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    names = [line.partition(":")[2].strip() for line in info.splitlines() if line.startswith("model name")]
    name = f"{usable_cores()} CPU cores ({names[0] if names else platform.machine()})"
    return Hardware(name, False, "avx512_bf16" in info or "amx_bf16" in info)
