"""A cell's records without their texts: one small array, sorted by example id."""

from collections.abc import Iterable, Mapping

import numpy as np

from .shards import Record

OUTCOMES = ("success", "failed", "skipped", "error", "not_applicable")
SUCCESS, FAILED, SKIPPED, ERROR, NOT_APPLICABLE = range(len(OUTCOMES))
NO, YES, UNKNOWN = range(3)
SIMILARITY_SCALE = 10_000  # whole numbers are short in JSON, and come back from it unchanged

SAMPLE_FIELDS = ("example_id", "label", "words")
DIGIT_FIELDS = (
    "outcome",
    "correct",
    "out_of_queries",
    "overruled",
    "contradicts",
    "unguided",
    "exhausted",
    "unjudged",
)
NUMBER_FIELDS = ("queries", "words_changed", "similarity", "safe_edits")
DTYPE = np.dtype(
    [(name, np.int64) for name in SAMPLE_FIELDS]
    + [(name, np.uint8) for name in DIGIT_FIELDS]
    + [(name, np.int32) for name in NUMBER_FIELDS]
)
NO_SIMILARITY = -2 * SIMILARITY_SCALE  # no cosine is this low

_OUTCOME_CODES = {name: code for code, name in enumerate(OUTCOMES)}
_ANSWER_CODES = {False: NO, True: YES, None: UNKNOWN}


def from_records(records: Iterable[Record], verdicts: Mapping[int, bool]) -> np.ndarray:
    return np.array([_values(each, verdicts.get(each.example_id)) for each in records], dtype=DTYPE)


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """The parts as one array, with each example once."""
    outcomes = np.concatenate(parts) if parts else np.zeros(0, DTYPE)
    return outcomes[np.unique(outcomes["example_id"], return_index=True)[1]]


def _values(record: Record, contradicts: bool | None) -> tuple[int, ...]:
    outcome, similarity = _OUTCOME_CODES[record.outcome], record.similarity
    return (
        record.example_id,
        record.label,
        record.words,
        outcome,
        _ANSWER_CODES[record.correct],
        record.out_of_queries,
        outcome == FAILED and record.note is not None,
        _ANSWER_CODES[contradicts],
        _ANSWER_CODES[record.unguided],
        record.exhausted,
        record.unjudged,
        record.queries,
        record.words_changed,
        NO_SIMILARITY if similarity is None else round(similarity * SIMILARITY_SCALE),
        record.safe_edits,
    )
