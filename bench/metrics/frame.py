"""The leaderboard as numbers: one row for each dataset and defense."""

import math
from typing import Any

import pandas as pd

from ..records.loaded import Results
from ..records.outcomes import ERROR
from ..records.shards import REWRITE
from .flags import dataset_flags, row_flags
from .gate import changes
from .ranking import Board, against_next, grouped
from .scores import DefenseScore
from .statistics import Estimate

TEXT_COLUMNS = ("dataset", "defense", "protocol", "unranked", "flags")


def leaderboard_frame(results: Results, boards: list[Board]) -> pd.DataFrame:
    rows = []
    for group in grouped(boards, "dataset").values():
        main = min(group, key=lambda board: board.threat != REWRITE)
        worse = _worse_examples(group)
        rows += [_row(results, main, group, name) | worse.get(name, {}) for name in main.scores]
    if not rows:
        return pd.DataFrame(columns=["dataset", "defense"])
    frame, threats = pd.DataFrame(rows), results.threats
    texts = {*TEXT_COLUMNS, *(f"{attack}_status" for attack in results.attacks)}
    texts |= {name for name in frame.columns if name.endswith("_worse_ids")}
    types = {name: "float64" for name in frame.columns if name not in texts}
    types |= dict.fromkeys(
        ("seeds", "examples", "rank", "errors", *(f"{each}_rank" for each in threats)), "Int64"
    )
    types |= dict.fromkeys(("tied_with_next", *(f"{each}_exact" for each in threats)), "boolean")
    return frame.astype({name: kind for name, kind in types.items() if name in frame.columns})


def _worse_examples(boards: list[Board]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for each in changes(boards) if boards[0].has_given_baseline else ():
        found.setdefault(each.row, {})[f"{each.measure}_worse_ids"] = " ".join(map(str, each.worse))
    return found


def _row(results: Results, main: Board, boards: list[Board], name: str) -> dict[str, Any]:
    """The columns that name no threat model are those of `main`."""
    score, scores = main.scores[name], [(board, board.scores[name]) for board in boards]
    to_next = against_next(main.ranks, main.comparisons).get(name)
    flags = (flag for board, own in scores for flag in dataset_flags(board) + row_flags(results, board, own))
    row = {
        "dataset": main.dataset,
        "defense": name,
        "protocol": results.protocol.name,
        "seeds": len(score.rows),
        "examples": main.facts.examples - len(main.unjudged) * main.can_judge,
        "rank": main.ranks.get(name),
        "unranked": main.unranked.get(name),
        **_estimate("clean", score.clean),
        **_estimate("worst_case", score.worst_case),
        "worst_case_at_most": score.worst_case_at_most,
        "p_baseline": _p_baseline(main, name, None),
        "p_next": to_next.lead.p if to_next else None,
        "tied_with_next": to_next.lead.is_tie if to_next else None,
        "train_seconds": score.train_seconds,
        "errors": sum(own.count(ERROR) for _, own in scores),
        "flags": ", ".join(dict.fromkeys(flag.label for flag in flags)),
    }
    if main.facts.goal and (audits := [each.audit for each in score.rows if each.audit]):
        flagged, others = score.false_positives
        row["threshold"] = audits[0].threshold if len(audits) == 1 else None
        row["false_positives"] = 100 * flagged / others if others else None
    if main.has_meaning_check and not main.has_gate:
        row |= _estimate("worst_case_without_contradictions", score.worst_case_by_meaning)
    for board, own in scores:
        if board.threat_facts:
            row |= {f"{board.threat}_{key}": value for key, value in _under_threat(board, own).items()}
        for attack, item in own.attacks.items():
            values = {"status": item.status, **_estimate("accuracy", item.accuracy), "at_most": item.at_most}
            values |= item.details
            if not board.has_worst_case:
                values["p_baseline"] = _p_baseline(board, name, attack)
            row |= {f"{attack}_{key}": value for key, value in values.items()}
    return row


def _under_threat(board: Board, score: DefenseScore) -> dict[str, Any]:
    values: dict[str, Any] = {"rank": board.ranks.get(score.name), **_estimate("ranked", score.ranked)}
    values["p_baseline"] = _p_baseline(board, score.name, None)
    if board.ranked_at:
        values["edits"] = board.ranked_at
        values["exact"] = bounds.is_exact if (bounds := score.bounds(board.ranked_at)) else None
        for name, edits in {**{str(count): count for count in board.edit_counts}, "all": math.inf}.items():
            ends = bounds.ends if (bounds := score.bounds(edits)) else (None, None)
            values[f"proved_{name}"], values[f"unbroken_{name}"] = ends
    return values


def _p_baseline(board: Board, name: str, attack: str | None) -> float | None:
    return next(
        (each.lead.p for each in board.comparisons if each[:3] == (name, board.baseline, attack)), None
    )


def _estimate(name: str, estimate: Estimate | None) -> dict[str, Any]:
    names = name, f"{name}_low", f"{name}_high", f"{name}_sd"
    return dict(zip(names, estimate or (None,) * 4, strict=True))
