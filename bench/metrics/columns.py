"""What is measured of each attack beside its accuracy. Each entry is a column of every report."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..records import outcomes as code


class Column(NamedTuple):
    heading: str | None  # in the table of attacks; None leaves it out there
    values: Callable[[np.ndarray], np.ndarray]  # from the attacked examples' outcomes; their mean is shown
    scale: float = 100
    digits: int = 1


def _successes(attacked: np.ndarray) -> np.ndarray:
    return attacked[attacked["outcome"] == code.SUCCESS]


def _changed_shares(attacked: np.ndarray) -> np.ndarray:
    return _successes(attacked)["words_changed"] / np.maximum(_successes(attacked)["words"], 1)


def _similarities(attacked: np.ndarray) -> np.ndarray:
    stored = _successes(attacked)["similarity"]
    return stored[stored != code.NO_SIMILARITY] / code.SIMILARITY_SCALE


def _contradictions(attacked: np.ndarray) -> np.ndarray:
    verdicts = _successes(attacked)["contradicts"]
    return verdicts[:0] if (verdicts == code.UNKNOWN).any() else verdicts == code.YES


COLUMNS = {
    "queries": Column(None, lambda each: each["queries"], scale=1),
    "success_rate": Column("Success rate", lambda each: each["outcome"] == code.SUCCESS),
    "words_changed": Column("Words changed", _changed_shares),
    "similarity": Column("Similarity", _similarities, scale=1, digits=3),
    "out_of_queries": Column("Out of queries", lambda each: each["out_of_queries"]),
    "overruled": Column("Overruled", lambda each: each["overruled"]),
    "contradicting": Column(None, _contradictions),  # shown only if the meaning check ran
}
