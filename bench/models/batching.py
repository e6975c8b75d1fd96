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
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index].ids))
        done, results = 0, []
        while done < len(order):
            longest = len(rows[order[done]].ids)
            indices = order[done : done + max(1, self.tokens_per_batch // longest)]
            try:
                batch = self.tokenizer.collate([rows[index] for index in indices], self.device)
                if labels:
                    batch.labels = torch.tensor([labels[index] for index in indices], device=self.device)
                with torch.no_grad():
                    output = forward(batch)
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
