"""A cell's records without their texts: one small array, sorted by example id."""

from collections.abc import Iterable
from typing import Any

import numpy as np

OUTCOMES = ("success", "failed", "skipped", "error", "not_applicable")
SUCCESS, FAILED, SKIPPED, ERROR, NOT_APPLICABLE = range(len(OUTCOMES))
NO, YES, UNKNOWN = range(3)
SIMILARITY_SCALE = 10_000  # whole numbers are short in JSON, and come back from it unchanged

SAMPLE_FIELDS = ("example_id", "label", "words")
DIGIT_FIELDS = ("outcome", "correct", "out_of_queries", "overruled", "contradicts", "unguided")
NUMBER_FIELDS = ("queries", "words_changed", "similarity")
DTYPE = np.dtype(
    [(name, np.int64) for name in SAMPLE_FIELDS]
    + [(name, np.uint8) for name in DIGIT_FIELDS]
    + [(name, np.int32) for name in NUMBER_FIELDS]
)
NO_SIMILARITY = -2 * SIMILARITY_SCALE  # no cosine is this low

_OUTCOME_CODES = {name: code for code, name in enumerate(OUTCOMES)}
_ANSWER_CODES = {False: NO, True: YES, None: UNKNOWN}


def from_records(records: Iterable[dict[str, Any]]) -> np.ndarray:
    return np.array([_values(record) for record in records], dtype=DTYPE)


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """The parts as one array, with each example once."""
    outcomes = np.concatenate(parts) if parts else from_records([])
    return outcomes[np.unique(outcomes["example_id"], return_index=True)[1]]


def _values(record: dict[str, Any]) -> tuple[int, ...]:
    outcome, similarity = _OUTCOME_CODES[record["outcome"]], record["similarity"]
    return (
        record["example_id"],
        record["label"],
        record["words"],
        outcome,
        _ANSWER_CODES[record["correct"]],
        record["out_of_queries"],
        outcome == FAILED and record["note"] is not None,
        _ANSWER_CODES[record["contradicts"]],
        _ANSWER_CODES[record["unguided"]],
        record["queries"],
        record["words_changed"],
        NO_SIMILARITY if similarity is None else round(similarity * SIMILARITY_SCALE),
    )


def packed(outcomes: np.ndarray) -> dict[str, Any]:
    """The JSON form of all but the sample's own fields, which cells share."""
    digits = {name: (outcomes[name] + ord("0")).tobytes().decode() for name in DIGIT_FIELDS}
    numbers = {name: outcomes[name].tolist() for name in NUMBER_FIELDS}
    numbers["similarity"] = outcomes["similarity"][outcomes["outcome"] == SUCCESS].tolist()
    return digits | numbers


def unpacked(sample: dict[str, list[int]], columns: dict[str, Any]) -> np.ndarray:
    outcomes = np.zeros(len(sample["example_id"]), dtype=DTYPE)
    outcomes["similarity"] = NO_SIMILARITY
    columns = {"unguided": str(UNKNOWN) * len(outcomes)} | columns  # optional in format 1
    for name in SAMPLE_FIELDS:
        _fill(outcomes[name], slice(None), sample[name])
    for name in DIGIT_FIELDS:
        digits = np.frombuffer(columns[name].encode(), dtype=np.uint8) - ord("0")
        if (digits >= len(OUTCOMES)).any():
            raise ValueError(f"{name} holds an unknown code")
        _fill(outcomes[name], slice(None), digits)
    for name in NUMBER_FIELDS:
        where = outcomes["outcome"] == SUCCESS if name == "similarity" else slice(None)
        _fill(outcomes[name], where, columns[name])
    return joined([outcomes])


def _fill(column: np.ndarray, where: slice | np.ndarray, values: Any) -> None:
    # numpy would spread a single value over the whole column.
    if len(values) != len(column[where]):
        raise ValueError("columns of different lengths")
    column[where] = values
