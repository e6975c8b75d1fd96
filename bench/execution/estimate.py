"""How long a plan would take on this machine, from its count of passes and a short timing of the hardware."""

import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from ..jobs.base import ModelJob, Node
from ..jobs.hardware import Hardware, probe, usable_cores
from ..models.packed import ONEDNN_TYPES, onednn_linear, onednn_weight
from ..planning.plan import Plan
from .placement import Placement, PoolSize, local_pool_size

SECONDS_TO_START = 30
# The weights in the layers, for the default models before they are downloaded.
BERT_BASE_WEIGHTS = 85e6
LAYER_WEIGHTS = {"sentence-transformers/all-MiniLM-L6-v2": 10.6e6}


class Pace(NamedTuple):
    """A CPU's are fitted to whole runs. A GPU's are rough guesses."""

    share_of_peak: float  # of the speed of one large product
    least_seconds: float  # for a pass of one text, which Python and launches take however fast the device is
    doubles_at: float = math.inf  # tokens in a text, through attention and layers that are computed again


PACES = {
    ("cpu", "attacking"): Pace(0.7, 2e-4, 500),
    ("cpu", "training"): Pace(0.3, 5e-4, 200),
    ("cuda", "attacking"): Pace(0.3, 5e-5),
    ("cuda", "training"): Pace(0.15, 2e-4),
}


def describe_time(plan: Plan, placement: Placement) -> str:
    hardware = probe()
    amount = duration_text(seconds_for(plan, placement, hardware))
    return f"On this machine, with {hardware.name}, it would take about {amount} if nothing is stored yet."


def seconds_for(plan: Plan, placement: Placement, hardware: Hardware) -> float:
    size = local_pool_size(placement, hardware, len(plan.nodes))
    if placement.workers == 0:
        size = PoolSize(1, placement.threads or torch.get_num_threads(), min(1, hardware.gpus))
    device, precision = (
        "cuda" if hardware.has_cuda else "cpu",
        hardware.precision(plan.grid.file.precision, plan.grid.protocol.score),
    )
    peaks = {each: peak_flops(device, each, size.threads) for each in vars(precision).values()}
    names = {plan.grid.model_of(row) for row in plan.grid.all_rows if not row.source}
    weights = max(layer_weights(name, plan.finder.config(name)) for name in names) if names else 0
    computing, busy, ends = 0.0, 0.0, dict[Node, float]()
    for node in plan.nodes:
        is_training = isinstance(node.job, ModelJob)
        pace = PACES[device, "training" if is_training else "attacking"]
        peak = peaks[precision.training if is_training else precision.search]
        flops = 2 * weights * node.cost * (1 + node.tokens / pace.doubles_at)
        computing += (own := flops / (pace.share_of_peak * peak))
        busy += (seconds := max(own, node.passes * pace.least_seconds))
        ends[node] = seconds + max((ends[each] for each in node.needs.values()), default=0)
    devices = size.gpus or max(1, usable_cores() / size.threads)
    return SECONDS_TO_START + max(computing / devices, busy / size.workers, *ends.values())


def layer_weights(name: str, config: Mapping[str, Any]) -> float:
    width = config.get("hidden_size") or config.get("dim") or config.get("n_embd")
    layers = config.get("num_hidden_layers") or config.get("n_layers") or config.get("n_layer")
    return 12 * width**2 * layers if width and layers else LAYER_WEIGHTS.get(name, BERT_BASE_WEIGHTS)


def peak_flops(device: str, precision: str, threads: int) -> float:
    dtype, usual = getattr(torch, precision), torch.get_num_threads()
    rows, weight = (
        torch.ones(count, 768, device=device, dtype=dtype)
        for count in (16_384 if device == "cuda" else 512, 3072)
    )
    bias, best = weight[:, 0].clone(), float("inf")
    laid_out = onednn_weight(weight) if device == "cpu" and dtype in ONEDNN_TYPES else None
    torch.set_num_threads(threads)
    for _ in range(10):
        start = time.perf_counter()
        product = rows @ weight.T if laid_out is None else onednn_linear(rows, laid_out, bias, gelu=False)
        product[0, 0].item()  # waits for a GPU
        best = min(best, time.perf_counter() - start)
    torch.set_num_threads(usual)
    return 2 * len(rows) * weight.numel() / best


def duration_text(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "a minute" if seconds < 90 else "2 minutes"
