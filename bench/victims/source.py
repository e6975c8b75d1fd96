"""A victim that is no checkpoint: anything from a list of texts to an answer for each."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from ..assets import Asset

type Answering = Callable[[list[Any]], Any]
FORMS = (
    "A victim is a Hugging Face classifier or adapter (a folder or a Hub id), a language model with "
    "--prompt, a URL, or FILE.py:OBJECT. That object, or the victim of bench.attack, is a loaded model, a "
    "transformers or scikit-learn pipeline, or a function from a list of texts to scores, one score or labels"
)


class BlackBox:
    stays_here: ClassVar[bool] = False
    """Whether its run must stay in this process."""

    jitter: ClassVar[float] = 1e-5
    """The share by which its logits may differ between calls, short of counting as random."""

    def open(self, fetch: Callable[[Asset], Path], device: str, max_length: int) -> Answering:
        raise NotImplementedError

    def identity(self) -> Any:
        """What its answers depend on, as far as that can be known. With None, no result is reused."""
        return None
