"""The main tables: one for each dataset and threat model, and the ranking across datasets."""

import math

from ..metrics.flags import dataset_flags, row_flags
from ..metrics.ranking import Board, Overall
from ..metrics.scores import AttackScore, Bounds, DefenseScore
from ..metrics.statistics import Estimate
from ..records.loaded import Results
from .content import NOTHING, Bold, Table, accuracy, edits_name, number, upper_limit

ONE_SEED = "With one training seed, this compares checkpoints and not methods."
TIES = (
    "Rows share a rank until a paired test parts one from the first or last of them. "
    "So neighbours of different ranks may still be tied."
)


def main_table(results: Results, board: Board) -> Table:
    scores = board.scores.values()
    columns = {"Defense": list(board.scores), "Clean": [accuracy(s.clean, interval=False) for s in scores]}
    if board.has_worst_case:
        columns = {"Rank": [_rank(board.ranks, score) for score in scores]} | columns
    if board.ranked_at:
        columns |= _edit_columns(board)
    else:
        if board.has_worst_case:
            worst = [_with_interval(score.ranked, upper_limit(score.worst_case_at_most)) for score in scores]
            columns["Worst case"] = _with_leader(worst, board.ranks)
        columns |= {name: [_under(score.attacks[name]) for score in scores] for name in board.attacks}
    table = _table(f"{board.noun} on {board.dataset}{_scope(board)}", columns, 1 + board.has_worst_case)
    table.flags = [f"{board.dataset} ({flag.label}): {flag.explanation}" for flag in dataset_flags(board)]
    for score in scores:
        table.flags += [
            f"{score.name} ({f.label}): {f.explanation}" for f in row_flags(results, board, score)
        ]
    about = [board.threat_facts.description] if board.threat_facts else []
    if board.ranked_at:
        about.append(f"Ranked at {edits_name(board.ranked_at)}.")
    elif board.has_worst_case:
        about.append("The worst case counts an example only if it survives every attack.")
    table.notes = [" ".join(about)] if about else []
    table.notes += [f"{name}: {note}" for name in board.attacks for note in results.attacks[name].notes]
    return table


def overall_table(results: Results, boards: list[Board], overall: Overall) -> Table:
    names, depths = overall.names, sorted({each.ranked_at for each in boards if each.ranked_at})
    scores = {name: score for board in boards for name, score in board.scores.items()}
    measure = f"Mean at {' or '.join(map(edits_name, depths))}" if depths else "Mean worst case"
    columns = {
        "Rank": [_rank(overall.ranks, scores[name]) for name in names],
        "Defense": names,
        "Mean clean": [accuracy(overall.clean.get(name), interval=False) for name in names],
        measure: _with_leader(
            [_with_interval(overall.worst_case.get(name)) for name in names], overall.ranks
        ),
    }
    columns |= {
        f"Rank on {each.dataset}": [str(each.ranks.get(n, NOTHING)) for n in names] for each in boards
    }
    table = _table(f"Ranking across datasets{_scope(boards[0])}", columns, 2)
    doubted = {n for board in boards for n, score in board.scores.items() if row_flags(results, board, score)}
    if flagged := [name for name in names if name in doubted]:
        table.flags = [f"See the flags of {', '.join(flagged)} under each dataset."]
    table.notes = [f"Datasets weigh the same, and a defense needs a rank on each to have one here. {TIES}"]
    if any(len(score.rows) == 1 for board in boards for score in board.scores.values()):
        table.notes.append(ONE_SEED)
    return table


def reading_notes(results: Results, boards: list[Board]) -> list[str]:
    """How to read the main tables of one dataset."""
    board, is_ranked = boards[0], any(each.has_worst_case for each in boards)
    seeds = {name: len(score.rows) for name, score in board.scores.items()}
    first = [f"{board.noun} is in percent, and clean is before any attack."]
    if (goal := board.facts.goal) and goal.is_evasion:
        first.append(f"It is the share of the “{goal.name}” examples that are still flagged.")
    elif goal:
        first.append(f"Only other classes are attacked, and an attack must reach “{goal.name}”.")
    first += ["Brackets hold 95% intervals."] * is_ranked
    if any(each.ranked_at for each in boards):
        share = results.protocol.rules.get("max_changed_share")
        first.append(
            "Exact means that every such text was tried, so no attack can lower the figure. Otherwise "
            "it lies between what is proved safe and what no search broke."
            + (f" At the limit, {share:.0%} of the words may change." if share else "")
        )
    second = []
    if len(seeds) > 1 and is_ranked:
        second.append(TIES)
        if any(score.is_control for score in board.scores.values()):
            second.append("A control is no real defense: it tests the benchmark.")
    if max(seeds.values()) > 1:
        counts = {str(count) for count in seeds.values()}
        each = ", ".join(f"{n} for {name}" for name, n in seeds.items())
        second.append(f"Figures are means over training seeds: {counts.pop() if len(counts) == 1 else each}.")
    if len(seeds) > 1 and min(seeds.values()) == 1:
        second.append(ONE_SEED)
    if board.baseline is None and len(seeds) > 1:
        name, margin = results.baseline, results.clean_margin
        absent = f"The baseline {name} has no result here" if name else "There is no baseline"
        second.append(f"{absent}, so a rank needs a clean accuracy within {margin:g} points of the best.")
    return [" ".join(sentences) for sentences in (first, second) if sentences]


def _edit_columns(board: Board) -> dict[str, list[str]]:
    columns = {}
    for count in [*board.edit_counts, math.inf]:
        bounds = [score.bounds(count) for score in board.scores.values()]
        are_exact = any(bounds) and all(each.is_exact for each in bounds if each)
        entries = []
        for score, each in zip(board.scores.values(), bounds, strict=True):
            entry = _between(each, not are_exact) if each else _absence(score)
            entries.append(entry + _interval(score.ranked) if count == board.ranked_at else entry)
        name = "At the limit" if count == math.inf else edits_name(int(count))
        columns[name + ", exact" * are_exact] = (
            _with_leader(entries, board.ranks) if count == board.ranked_at else entries
        )
    return columns


def _between(bounds: Bounds, says_exact: bool) -> str:
    low, high = map(number, bounds.ends)
    return high + " exact" * says_exact if bounds.is_exact else f"{low} to {high}"


def _absence(score: DefenseScore) -> str:
    return next(_under(each) for each in score.attacks.values() if not each.is_finished)


def _under(score: AttackScore) -> str:
    return accuracy(score.accuracy, upper_limit(score.at_most, score.status), interval=False)


def _interval(estimate: Estimate | None) -> str:
    """Rounded outwards, to keep the table narrow."""
    return f" ({math.floor(estimate.low)}–{math.ceil(estimate.high)})" if estimate else ""


def _with_interval(estimate: Estimate | None, missing: str = NOTHING) -> str:
    return accuracy(estimate, missing, interval=False) + _interval(estimate)


def _with_leader(entries: list[str], ranks: dict[str, int]) -> list[str]:
    """The first is bold if it has the first rank to itself."""
    return [Bold(entries[0]), *entries[1:]] if list(ranks.values())[:2] == [1, 2] else entries


def _rank(ranks: dict[str, int], score: DefenseScore) -> str:
    return str(ranks.get(score.name, "control" if score.is_control else NOTHING))


def _scope(board: Board) -> str:
    facts = board.threat_facts
    return f": {(facts.credit.title or board.threat).lower()}" if facts else ""


def _table(title: str, columns: dict[str, list[str]], key_columns: int) -> Table:
    return Table(title, list(columns), list(map(list, zip(*columns.values(), strict=True))), key_columns)
