"""The leaderboard as numbers: one row for each dataset and defense."""

import json

import pandas as pd

from .. import store
from .escape import for_spreadsheet
from .flags import dataset_flags, row_flags
from .model import SHARED_FACTS, Facts, Results
from .outcomes import ERROR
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
    return frame.astype(
        types
        | dict.fromkeys(("seeds", "examples", "rank", "errors"), "Int64")
        | {"tied_with_next": "boolean"}
    )


def frame_csv(frame: pd.DataFrame) -> str:
    safe = frame.astype(object).map(for_spreadsheet, na_action="ignore")
    safe = safe.astype(frame.select_dtypes("Int64").dtypes.to_dict()).rename(columns=for_spreadsheet)
    return safe.to_csv(index=False, lineterminator="\r\n")


def frame_json(frame: pd.DataFrame, results: Results) -> str:
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    facts = {name: getattr(results, name) for name in SHARED_FACTS}
    return json.dumps({"format": store.FORMAT, "runs": results.runs, **facts, "rows": rows}, indent=1) + "\n"


def _row(results: Results, board: Board, score: DefenseScore) -> Facts:
    to_next = against_next(board.ranks, board.comparisons).get(score.name)
    to_baseline = {
        c.attack: c.p for c in board.comparisons if (c.first, c.second) == (score.name, board.baseline)
    }
    row = {
        "dataset": board.dataset,
        "defense": score.name,
        "protocol": results.protocol["name"],
        "seeds": len(score.rows),
        "examples": board.facts["examples"],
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
        values |= item.details._asdict()
        if not board.has_worst_case:
            values["p_baseline"] = to_baseline.get(attack)
        row |= {f"{attack}_{name}": value for name, value in values.items()}
    return row


def _estimate(name: str, estimate: Estimate | None) -> Facts:
    return dict(
        zip((name, f"{name}_low", f"{name}_high", f"{name}_sd"), estimate or (None,) * 4, strict=True)
    )
