"""Replaying a training step as a CUDA graph, since short texts spend most of their time on launches."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F

from ..models.tokens import Batch

WIDTH_MULTIPLE = 16  # each width needs a graph of its own
MAX_TOKENS = 4096  # with its padding. A larger batch keeps the GPU busy, and gains more from having none


class GraphedStep:
    """The step's gradients must stay where they are between calls, so zero them in place."""

    def __init__(self, step: Callable[[Any, Batch], None], batch_size: int) -> None:
        self._step, self._batch_size = step, batch_size
        self._graphs: dict[int, tuple[Batch, Callable[[], None]]] = {}
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def __call__(self, model: Any, batch: Batch) -> None:
        rows, longest = batch.ids.shape
        width = min(longest + -longest % WIDTH_MULTIPLE, model.tokenizer.max_length)
        if (
            rows != self._batch_size
            or rows * width > MAX_TOKENS
            or not model.packed
            or model.packed.saves_memory
        ):
            self._step(model, batch)
            return
        padding = (0, width - longest)
        ids = F.pad(batch.ids, padding, value=model.tokenizer.pad_id)
        inputs = {
            "ids": ids,
            "segments": F.pad(batch.segments, padding),
            "labels": batch.labels.clone(),
            "mask": F.pad(batch.mask, padding),
            "progress": ids.new_full((), float(batch.progress), dtype=torch.float64),
        }
        if width in self._graphs:
            static, replay = self._graphs[width]
            for name, value in inputs.items():
                getattr(static, name).copy_(value)
            replay()
        else:
            static = Batch(ids, inputs["segments"], batch.lengths, is_static=True)
            vars(static).update(inputs)
            self._graphs[width] = static, self._run_and_record(lambda: self._step(model, static))

    def _run_and_record(self, work: Callable[[], None]) -> Callable[[], None]:
        """Running it first creates the gradients and whatever else is made only once."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            work()
        torch.cuda.current_stream().wait_stream(self._stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream):
            work()
        return graph.replay
