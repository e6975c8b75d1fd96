"""A pretend CUDA device. Tensors stay on the CPU, but say that they are on cuda:0 and obey its rules."""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from bench.training.graphs import GraphedStep

GPU = torch.device("cuda:0")
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to", "is_set_to"}


def on_gpu(tensor):
    return not tensor.is_meta and not tensor.is_mkldnn and hasattr(tensor.untyped_storage(), "on_gpu")


def tagged(result):
    for each in tree_leaves(result):
        if torch.is_tensor(each):
            each.untyped_storage().on_gpu = True
    return result


def is_cuda(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_gpu = is_cuda(device)


class PretendCuda(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            return self.attribute(function, args[0])
        if name in ("to", "cuda", "cpu", "pin_memory"):
            return self.moved(name, args[0], args[1:], kwargs)
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        places = {on_gpu(each) for each in tensors if each.dim() or on_gpu(each)}
        if name in ("numpy", "__array__") and True in places:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        is_indexing = name in ("__getitem__", "__setitem__") and on_gpu(args[0])
        if is_indexing:  # the indices may be on the CPU, and the values may not
            places = {True, *(on_gpu(each) for each in args[2:] if torch.is_tensor(each) and each.dim())}
        if len(places) > 1 and name not in MAY_MIX:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        goes_to_gpu = True in places and name not in MAY_MIX
        if kwargs.get("device") is not None and name != "_parse_to":
            goes_to_gpu = is_cuda(kwargs["device"])
            kwargs["device"] = "cpu" if goes_to_gpu else kwargs["device"]
        if kwargs.get("generator") and getattr(kwargs["generator"], "on_gpu", False) != goes_to_gpu:
            raise RuntimeError("Expected a generator of the tensor's device type")
        result = function(*args, **kwargs)
        return tagged(result) if goes_to_gpu else result

    def attribute(self, getter, tensor):
        answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
        if not on_gpu(tensor):
            return getter(tensor)
        return answers[name] if (name := getter.__self__.__name__) in answers else tagged(getter(tensor))

    def moved(self, name, tensor, args, kwargs):
        device, dtype = "cuda" if name == "cuda" else "cpu", None
        if name == "to":
            device, dtype, *_ = torch._C._nn._parse_to(
                *args, **{k: v for k, v in kwargs.items() if k != "copy"}
            )
            device = GPU if args and torch.is_tensor(args[0]) and on_gpu(args[0]) else device
        goes_to_gpu = on_gpu(tensor) if device is None else is_cuda(device)
        result = tensor.to(dtype or tensor.dtype, copy=kwargs.get("copy") or goes_to_gpu != on_gpu(tensor))
        return tagged(result) if goes_to_gpu else result


def _run_and_record(_, work):
    work()
    return work


@contextmanager
def pretend_cuda():
    """A graph's replay is stood in for by running its step again on the same buffers."""

    def as_cpu(real):
        def call(device_type="cpu", *args, **kwargs):
            return real("cpu", *args, **kwargs)

        return call

    card = SimpleNamespace(name="Pretend GPU", major=9, total_memory=80 * 2**30)
    answers = {
        "is_available": True,
        "device_count": 1,
        "get_device_properties": card,
        "is_current_stream_capturing": False,
    }
    answers |= dict.fromkeys(
        ["empty_cache", "set_per_process_memory_fraction", "graph_pool_handle", "Stream", "_lazy_init"]
    )
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(mock.patch.object(torch.cuda, name, mock.Mock(return_value=answer)))
        for name in "autocast", "is_autocast_enabled", "get_autocast_dtype":
            stack.enter_context(mock.patch.object(torch, name, as_cpu(getattr(torch, name))))
        stack.enter_context(mock.patch.object(torch.accelerator, "current_accelerator", lambda **_: None))
        stack.enter_context(mock.patch.object(torch, "Generator", Generator))
        stack.enter_context(mock.patch.object(GraphedStep, "_run_and_record", _run_and_record))
        stack.enter_context(PretendCuda())
        yield
