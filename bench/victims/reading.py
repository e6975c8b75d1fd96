"""How the answers of a victim that is no checkpoint become logits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from ..errors import BenchError, FatalError

ARGMAX = "argmax"  # as a head, it asks for independent scores to be read as one class of several
SUM_TOLERANCE = 0.02
LEAST = 1e-300


class Answers(NamedTuple):
    """A label for each text, or else a row of scores. A score that was not given is NaN."""

    labels: list[str] | None = None
    scores: np.ndarray = np.zeros((0, 0))
    names: list[str] | None = None  # of the columns


def parse(given: Any, count: int) -> Answers:
    try:
        if hasattr(given, "columns"):
            given = given.to_dict("records")
        given = given.detach().cpu().tolist() if torch.is_tensor(given) else list(given)
        if len(given) != count:
            raise ValueError(f"it gave {len(given)} answers for {count} texts")
        given = list(map(_bare_label, given))
        if all(isinstance(each, str | int | np.integer | np.bool) for each in given):
            return Answers([str(int(each) if isinstance(each, bool | np.bool) else each) for each in given])
        rows = list(map(_by_name, given))
        numbers = [each for row in rows for each in row.values()] if all(rows) else given
        if not np.isfinite(np.array(numbers, float)).all():
            raise ValueError("it gave a score that is not a finite number")
        if all(rows):
            names = list(dict.fromkeys(name for row in rows for name in row))
            return Answers(
                None, np.array([[row.get(name, np.nan) for name in names] for row in rows], float), names
            )
        scores = np.array(given, float)
        if scores.ndim > 2 or not scores.size:
            raise ValueError(f"its answers have the shape {list(scores.shape)}")
        return Answers(None, scores.reshape(count, -1))
    except (TypeError, ValueError, KeyError) as error:
        raise BenchError(
            f"the victim must give a label, a score or a score for each class, for each text: {error}"
        ) from error


def _bare_label(answer: Any) -> Any:
    only = answer[0] if isinstance(answer, list) and len(answer) == 1 else answer
    return only["label"] if isinstance(only, Mapping) and "label" in only and "score" not in only else answer


def _by_name(answer: Any) -> dict[str, Any]:
    """From Hugging Face's format, or from a mapping of labels to scores. Empty for anything else."""
    if isinstance(answer, Mapping):
        return _by_name([answer]) if "label" in answer else {str(name): each for name, each in answer.items()}
    if isinstance(answer, list) and answer and isinstance(answer[0], Mapping):
        return {str(each["label"]): each["score"] for each in answer}
    return {}


@dataclass(frozen=True)
class Reading:
    form: Literal["labels", "top", "score", "rows"]  # "top" is a row with only its highest scores
    classes: tuple[str, ...]
    is_probability: bool = True
    head: str | None = None  # the column that is the one score
    only_label: str | None = None  # if it has always given the same top label, as one sigmoid would too

    @property
    def is_open(self) -> bool:
        """Whether it may have classes that have not been seen. They share one further logit."""
        return self.form in ("labels", "top")

    @classmethod
    def of(cls, name: str, answers: Answers, head: str | None) -> Reading:
        """From the answers for some clean texts."""
        if answers.labels is not None:
            return cls("labels", tuple(sorted(set(answers.labels))))
        scores, names = answers.scores, answers.names or list(map(str, range(answers.scores.shape[1])))
        given, is_partial = scores[~np.isnan(scores)], np.isnan(scores).any()
        is_probability = bool(((given >= 0) & (given <= 1)).all())
        sums = np.nansum(scores, 1)
        if len(names) == 1 and answers.names is None:
            return cls("score", head_classes(head), is_probability)
        if head and head != ARGMAX:
            if head not in names:
                raise BenchError(f"{name} has no head {head!r}: it gave {', '.join(names)}")
            return cls("score", head_classes(head), is_probability, head)
        is_top = is_partial or len(names) == 1
        # The probabilities of one class of several sum to 1, so the highest is at least their mean.
        least = np.nanmax(scores, 1).min() * max(2, len(names)) if is_top else sums.min()
        if is_probability and (least < 1 - SUM_TOLERANCE or sums.max() > 1 + SUM_TOLERANCE):
            if not head:
                raise multi_label_refusal(name, names)
            is_probability = bool(is_top)
        classes, only = tuple(sorted(names) if answers.names else names), len(names) == 1 and not head
        return cls("top" if is_top else "rows", classes, is_probability, None, names[0] if only else None)

    def logits(self, answers: Answers) -> np.ndarray:
        if (
            self.form == "score"
            and answers.labels
            and all(each.lstrip("-").isdigit() for each in answers.labels)
        ):
            answers = Answers(
                None, np.array(answers.labels, float)[:, None]
            )  # scores that happen to be whole
        if (answers.labels is None) == (self.form == "labels"):
            raise BenchError("the victim gives labels for some texts and scores for others")
        if answers.labels is not None:
            places = [self.classes.index(each) if each in self.classes else -1 for each in answers.labels]
            return np.eye(len(self.classes) + 1)[places]
        scores = answers.scores
        names = answers.names or list(map(str, range(scores.shape[1])))

        def columns(wanted: Sequence[str]) -> np.ndarray:
            padded = np.pad(scores, ((0, 0), (0, 1)), constant_values=np.nan)
            return padded[:, [names.index(each) if each in names else -1 for each in wanted]]

        if self.form == "score":
            score = columns([self.head or "0"])
            if self.is_probability and (np.abs(score - 0.5) > 0.5 + 1e-6).any():
                raise BenchError("the victim gave a score outside 0 to 1, after giving probabilities")
            if self.head and np.isnan(score).any():
                raise BenchError(f"the victim left out the score of {self.head}: have it give every label's")
            both = np.hstack([1 - score, score] if self.is_probability else [0 * score, score])
            return np.log(both.clip(LEAST)) if self.is_probability else both
        table = columns(self.classes)
        if self.only_label and (columns([self.only_label]) < 0.5 - SUM_TOLERANCE).any():
            raise FatalError(str(multi_label_refusal("the victim", [self.only_label])))
        if self.form == "top":
            table = _filled(
                np.column_stack([table, np.fmax.reduce(columns([*set(names) - set(self.classes), ""]), 1)])
            )
        return np.log(table.clip(LEAST)) if self.is_probability else table


def _filled(table: np.ndarray) -> np.ndarray:
    """What the given probabilities leave goes to the other known classes, or else to the unseen ones."""
    is_missing = np.isnan(table)
    sharing = is_missing.copy()
    sharing[:, -1] &= ~is_missing[:, :-1].any(1)
    share = (1 - np.nansum(table, 1)) / sharing.sum(1).clip(1)
    share = np.minimum(share, 0.999 * np.nanmin(table, 1))
    return np.where(is_missing, sharing * share[:, None], table)


def head_classes(head: str | None) -> tuple[str, str]:
    """The two classes of one score."""
    is_named = head and head != ARGMAX and not head.removeprefix("LABEL_").isdigit()
    return (f"not {head}", str(head)) if is_named else ("0", "1")


def multi_label_refusal(name: str, heads: Sequence[str]) -> BenchError:
    return BenchError(
        f"{name} is a multi-label model, whose scores are independent: name one of {', '.join(heads)} with "
        f"--head, or give --head {ARGMAX} to take the highest as its class"
    )
