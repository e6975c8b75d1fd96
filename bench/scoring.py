"""Scoring texts with code that may fail on some of them."""

from collections.abc import Callable, Sequence

import numpy as np

from .errors import FatalError
from .example import Fields


def score_what_can_be(
    score: Callable[[Sequence[Fields]], np.ndarray], texts: Sequence[Fields]
) -> tuple[list[int], np.ndarray]:
    """The indices of the texts on which `score` raises nothing, and their rows. Raises if there is none."""
    try:
        return list(range(len(texts))), score(texts)
    except FatalError:
        raise
    except Exception as error:
        first_error = error
    rows = {}
    for index, text in enumerate(texts):
        try:
            rows[index] = score([text])
        except FatalError:
            raise
        except Exception:
            continue
    if not rows:
        raise first_error
    return list(rows), np.concatenate(list(rows.values()))
