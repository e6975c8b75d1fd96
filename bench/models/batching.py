"""Running a model over many texts, in length-sorted batches."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from .tokens import Batch, Encoded, Tokenizer

# A CPU is fastest while activations stay in its cache; a GPU needs far more to be kept busy.
TOKENS_PER_BATCH = {"cpu": 1536, "cuda": 32768}


class Batcher:
    after_batch: ClassVar[list[Callable[[], None]]] = []  # how a worker shows that a long call is not stuck

    def __init__(self, tokenizer: Tokenizer, device: torch.device) -> None:
        self.tokenizer = tokenizer
        self.device = device
        self.tokens_per_batch = TOKENS_PER_BATCH[device.type]

    def map(self, forward: Callable[[Batch], Tensor], rows: Sequence[Encoded]) -> Tensor:
        """The stacked outputs of `forward`, in the order of `rows`."""
        order, outputs = zip(*self.run(forward, rows), strict=True)
        position = torch.tensor([index for indices in order for index in indices]).argsort()
        return torch.cat(outputs).cpu()[position]

    def run[Row](
        self, forward: Callable[[Batch], Row], rows: Sequence[Encoded]
    ) -> list[tuple[list[int], Row]]:
        """For each batch, the indices of its rows and its output. Out of memory, batches get smaller."""
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index].ids))
        done, results = 0, []
        while done < len(order):
            longest = len(rows[order[done]].ids)
            indices = order[done : done + max(1, self.tokens_per_batch // longest)]
            try:
                with torch.no_grad():
                    output = forward(self.tokenizer.collate([rows[index] for index in indices], self.device))
            except torch.OutOfMemoryError:
                if len(indices) == 1:
                    raise
                self.tokens_per_batch = len(indices) * longest // 2
                continue
            results.append((indices, output))
            done += len(indices)
            for listener in self.after_batch:
                listener()
        return results
