"""Running a model over many texts, in length-sorted batches."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from .tokens import Batch, Encoded, Tokenizer
from .transfer import to_device

# A CPU is fastest while activations stay in its cache; a GPU needs far more to be kept busy.
TOKENS_PER_BATCH = {"cpu": 1536, "cuda": 32768}
BATCHES_BEFORE_GROWING = 100


class Batcher:
    after_batch: ClassVar[list[Callable[[], None]]] = []  # how a worker shows that a long call is not stuck

    def __init__(self, tokenizer: Tokenizer, device: torch.device) -> None:
        self.tokenizer = tokenizer
        self.device = device
        self.tokens_per_batch = TOKENS_PER_BATCH[device.type]
        self._calm_batches = 0

    def map(self, forward: Callable[[Batch], Tensor], rows: Sequence[Encoded]) -> Tensor:
        """The stacked outputs of `forward`, in the order of `rows`."""
        order, outputs = zip(*self.run(forward, rows), strict=True)
        return torch.cat(outputs).cpu()[torch.from_numpy(np.concatenate(order).argsort())]

    def per_token(
        self, forward: Callable[[Batch], Tensor], rows: Sequence[Encoded], labels: Sequence[int] = ()
    ) -> list[Tensor]:
        """The output of `forward` for each row, without its padding."""
        found = {
            index: padded[: len(rows[index].ids)].clone()
            for indices, output in self.run(forward, rows, labels)
            for index, padded in zip(indices, output, strict=True)
        }
        return [found[index] for index in range(len(rows))]

    def run[Answer](
        self, forward: Callable[[Batch], Answer], rows: Sequence[Encoded], labels: Sequence[int] = ()
    ) -> list[tuple[list[int], Answer]]:
        """For each batch, the indices of its rows and its output. Out of memory, batches get smaller."""
        order = np.argsort([-len(row.ids) for row in rows], kind="stable").tolist()
        done, results = 0, []
        while done < len(order):
            longest = len(rows[order[done]].ids)
            indices = order[done : done + max(1, self.tokens_per_batch // longest)]
            try:
                batch = self.tokenizer.collate([rows[index] for index in indices], self.device)
                if labels:
                    batch.labels = to_device(np.array([labels[index] for index in indices]), self.device)
                with torch.no_grad():
                    output = forward(batch)
            except torch.OutOfMemoryError:
                if len(indices) == 1:
                    raise
                self.tokens_per_batch = len(indices) * longest // 2
                self._calm_batches = 0
                continue
            results.append((indices, output))
            done += len(indices)
            self._calm_batches += 1
            if self._calm_batches % BATCHES_BEFORE_GROWING == 0:  # the memory may have been another worker's
                self.tokens_per_batch = min(2 * self.tokens_per_batch + 1, TOKENS_PER_BATCH[self.device.type])
            for listener in self.after_batch:
                listener()
        return results
