"""Where a batch's tokens sit: one row each for the linear layers, and in a grid for attention."""

import numpy as np
from torch import Tensor

from .tokens import Batch
from .transfer import to_device

# oneDNN compiles a kernel for each matrix shape, so the number of rows is rounded up.
ROW_MULTIPLE = 16
SHARE_LINES_BELOW = 0.6  # of the grid filled


class TokenGrid:
    """A grid of [lines, width] places. With `share_lines`, short examples are put end to end in a line."""

    def __init__(self, batch: Batch, share_lines: bool = False) -> None:
        lengths, width, device = batch.lengths, batch.ids.shape[1], batch.ids.device
        self.rows = self.places = None
        self.mask: Tensor | None = None
        if batch.is_static:  # nothing may depend on the lengths but through the mask
            self.shape, self.size = (len(lengths), width), len(lengths) * width
            self.mask = batch.mask[:, None, None]
            return
        starts = _first_fit(lengths, width) if share_lines else np.arange(len(lengths)) * width
        self.shape = (int(starts.max()) // width + 1, width)
        self.size = self.shape[0] * width
        real = (starts[:, None] + np.arange(width))[batch.filled]
        if len(real) % ROW_MULTIPLE or len(real) < batch.filled.size:
            self.rows = to_device(np.pad(real, (0, -len(real) % ROW_MULTIPLE)), device)
        if len(real) < batch.filled.size:
            places, owners = np.zeros(self.size, np.int64), np.full(self.size, -1)
            places[real], owners[real] = np.arange(len(real)), np.repeat(np.arange(len(lengths)), lengths)
            self.places = to_device(places, device)
            owner = to_device(owners, device).view(-1, 1, 1, width)
            self.mask = owner == owner.mT if share_lines else owner >= 0

    def pack(self, grid: Tensor) -> Tensor:
        flat = grid.reshape(self.size, -1)
        return flat if self.rows is None else flat.index_select(0, self.rows)

    def unpack(self, rows: Tensor) -> Tensor:
        flat = rows[: self.size] if self.places is None else rows.index_select(0, self.places)
        return flat.view(*self.shape, -1)


def is_sparse(batch: Batch) -> bool:
    return not batch.is_static and batch.filled.mean() < SHARE_LINES_BELOW


def _first_fit(lengths: np.ndarray, width: int) -> np.ndarray:
    used = np.zeros(len(lengths), np.int64)
    starts = np.zeros(len(lengths), np.int64)
    for index in np.argsort(-lengths, kind="stable"):
        line = np.argmax(used + lengths[index] <= width)
        starts[index] = line * width + used[line]
        used[line] += lengths[index]
    return starts
