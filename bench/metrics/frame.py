"""The leaderboard as numbers: one row for each dataset and defense."""

from typing import Any

import pandas as pd

from ..records.loaded import Results
from ..records.outcomes import ERROR
from .flags import dataset_flags, row_flags
from .ranking import Board, against_next
from .scores import DefenseScore
from .statistics import Estimate

TEXT_COLUMNS = ("dataset", "defense", "protocol", "unranked", "flags")


def leaderboard_frame(results: Results, boards: list[Board]) -> pd.DataFrame:
    rows = [_row(results, board, score) for board in boards for score in board.scores.values()]
    if not rows:
        return pd.DataFrame(columns=["dataset", "defense"])
    frame = pd.DataFrame(rows)
    texts = {*TEXT_COLUMNS, *(f"{attack}_status" for attack in results.attacks)}
    types = {name: "float64" for name in frame.columns if name not in texts}
    types |= dict.fromkeys(("seeds", "examples", "rank", "errors"), "Int64")
    return frame.astype(types | {"tied_with_next": "boolean"})


def _row(results: Results, board: Board, score: DefenseScore) -> dict[str, Any]:
    to_next = against_next(board.ranks, board.comparisons).get(score.name)
    to_baseline = {
        c.attack: c.p for c in board.comparisons if (c.first, c.second) == (score.name, board.baseline)
    }
    row = {
        "dataset": board.dataset,
        "defense": score.name,
        "protocol": results.protocol.name,
        "seeds": len(score.rows),
        "examples": board.facts.examples,
        "rank": board.ranks.get(score.name),
        "unranked": board.unranked.get(score.name),
        **_estimate("clean", score.clean),
        **_estimate("worst_case", score.worst_case),
        "worst_case_at_most": score.worst_case_at_most,
        "p_baseline": to_baseline.get(None),
        "p_next": to_next.p if to_next else None,
        "tied_with_next": to_next.tied if to_next else None,
        "train_seconds": score.train_seconds,
        "errors": score.count(ERROR),
        "flags": ", ".join(flag.label for flag in dataset_flags(board) + row_flags(results, board, score)),
    }
    if board.has_meaning_check:
        row |= _estimate("worst_case_without_contradictions", score.worst_case_by_meaning)
    for attack, item in score.attacks.items():
        values = {"status": item.status, **_estimate("accuracy", item.accuracy), "at_most": item.at_most}
        values |= item.details
        if not board.has_worst_case:
            values["p_baseline"] = to_baseline.get(attack)
        row |= {f"{attack}_{name}": value for name, value in values.items()}
    return row


def _estimate(name: str, estimate: Estimate | None) -> dict[str, Any]:
    names = name, f"{name}_low", f"{name}_high", f"{name}_sd"
    return dict(zip(names, estimate or (None,) * 4, strict=True))
