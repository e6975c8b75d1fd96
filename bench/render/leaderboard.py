"""The main tables: one for each dataset, and the ranking across them."""

from collections.abc import Container

from ..metrics.flags import dataset_flags, row_flags
from ..metrics.ranking import Board, Comparison, Overall, against_next
from ..metrics.statistics import Estimate
from ..records.loaded import Results
from ..records.manifest import TRANSFER
from .content import NOTHING, Bold, Table, accuracy, number, upper_limit
from .setup_notes import attack_notes, conditions, dataset_notes

Entries = dict[str, str]  # the entry of each row, by the row's name
ONE_SEED = (
    "With one training seed, this compares checkpoints and not methods: another seed may change the order."
)
TIES = "“Tied” means that a paired test cannot tell a row from the next one (5% level, Holm-corrected)."


def dataset_table(results: Results, board: Board) -> Table:
    scores = board.scores
    flags = {name: row_flags(results, board, score) for name, score in scores.items()}
    eligible = [name for name in scores if name not in board.inaccurate] if len(scores) > 1 else []
    clean = {name: score.clean for name, score in scores.items()}

    columns = [("Defense", {name: name for name in scores})]
    columns += _flag_column([name for name in scores if flags[name]])
    columns.append(("Clean", _accuracies(clean, eligible)))
    if board.has_worst_case:
        worst = {name: score.worst_case for name, score in scores.items()}
        columns.insert(0, ("Rank", _rank_column(board.ranks, list(scores))))
        limits = _limits({name: score.worst_case_at_most for name, score in scores.items()})
        columns.append(("Worst case", _accuracies(worst, board.ranks if eligible else []) | limits))
        columns += _tie_column(board.ranks, board.comparisons)
        if board.has_meaning_check:
            kept = {name: score.worst_case_by_meaning for name, score in scores.items()}
            columns.append(("Without contradictions", _accuracies(kept, board.ranks if eligible else [])))
    for attack in board.attacks:
        columns += _attack_columns(board, attack, eligible)

    table = _table(f"Accuracy on {board.dataset}", columns, list(scores), 2 if board.has_worst_case else 1)
    table.flags = [f"{board.dataset} ({flag.label}): {flag.explanation}" for flag in dataset_flags(board)]
    table.flags += [f"{name} ({f.label}): {f.explanation}" for name, found in flags.items() for f in found]
    table.notes = _reading_notes(results, board) + attack_notes(results, board)
    table.notes += dataset_notes(results, board) + conditions(results)
    return table


def overall_table(results: Results, boards: list[Board], overall: Overall) -> Table:
    eligible = overall.ranks if len(overall.names) > 1 else {}
    doubted = {n for board in boards for n, score in board.scores.items() if row_flags(results, board, score)}
    flagged = [name for name in overall.names if name in doubted]
    columns = [
        ("Rank", _rank_column(overall.ranks, overall.names)),
        ("Defense", {name: name for name in overall.names}),
        *_flag_column(flagged),
        ("Mean clean", _accuracies({n: overall.clean.get(n) for n in overall.names}, eligible)),
        ("Mean worst case", _accuracies({n: overall.worst_case.get(n) for n in overall.names}, eligible)),
        *_tie_column(overall.ranks, overall.comparisons),
        *((f"Rank on {board.dataset}", _rank_column(board.ranks, overall.names)) for board in boards),
    ]
    table = _table("Ranking across datasets", columns, overall.names, 2)
    if flagged:
        table.flags = [f"See the flags of {', '.join(flagged)} under each dataset."]
    table.notes = [f"Datasets weigh the same, and a defense needs a rank on each to have one here. {TIES}"]
    if any(len(score.rows) == 1 for board in boards for score in board.scores.values()):
        table.notes.append(ONE_SEED)
    return table


def _attack_columns(board: Board, attack: str, eligible: list[str]) -> list[tuple[str, Entries]]:
    scores = {name: score.attacks[attack] for name, score in board.scores.items()}
    absent = {name: score.status for name, score in scores.items() if not score.is_finished}
    estimates = {name: score.accuracy for name, score in scores.items()}
    limits = _limits({name: score.at_most for name, score in scores.items()})
    columns = [(attack, _accuracies(estimates, eligible, not board.has_worst_case) | absent | limits)]
    if attack != TRANSFER:  # a replay makes no search
        queries = {name: score.details["queries"] for name, score in scores.items()}
        texts = {name: number(value) for name, value in queries.items()} | dict.fromkeys(absent, NOTHING)
        columns.append((f"{attack} queries", _with_best(texts, queries, set(eligible) - set(limits))))
    return columns


def _accuracies(
    estimates: dict[str, Estimate | None], eligible: Container[str], interval: bool = True
) -> Entries:
    texts = {name: accuracy(estimate, interval=interval) for name, estimate in estimates.items()}
    values = {name: item.value if item else None for name, item in estimates.items()}
    return _with_best(texts, values, eligible)


def _limits(values: dict[str, float | None]) -> Entries:
    return {name: upper_limit(value) for name, value in values.items() if value is not None}


def _with_best(texts: Entries, values: dict[str, float | None], eligible: Container[str]) -> Entries:
    shown = {name: round(each, 1) for name, each in values.items() if each is not None and name in eligible}
    best = max(shown.values(), default=None)
    return texts | {name: Bold(texts[name]) for name, value in shown.items() if value == best}


def _rank_column(ranks: dict[str, int], names: list[str]) -> Entries:
    return {name: str(ranks.get(name, NOTHING)) for name in names}


def _flag_column(flagged: list[str]) -> list[tuple[str, Entries]]:
    return [("Flag", dict.fromkeys(flagged, "!"))] if flagged else []


def _tie_column(ranks: dict[str, int], comparisons: list[Comparison]) -> list[tuple[str, Entries]]:
    verdicts = {name: "tied" if c.tied else "ahead" for name, c in against_next(ranks, comparisons).items()}
    return [("Against next", verdicts)] if verdicts else []


def _table(title: str, columns: list[tuple[str, Entries]], names: list[str], key_columns: int) -> Table:
    rows = [[column.get(name, "") for _, column in columns] for name in names]
    return Table(title, [heading for heading, _ in columns], rows, key_columns)


def _reading_notes(results: Results, board: Board) -> list[str]:
    compares = len(board.scores) > 1
    notes = ["Accuracy in percent (95% interval) and mean queries. Higher is better"]
    notes[0] += ", and the best is in bold." if compares else "."
    if board.has_worst_case:
        notes.append("The worst case counts an example only if it survives every attack.")
        if compares:
            notes[-1] += (
                " Rows that are incomplete, faced fewer attacks or have low clean accuracy get no rank. "
                + TIES
            )
        if board.has_meaning_check:
            notes.append(
                "Without contradictions is the worst case if a success does not count when an NLI model "
                "reads it as contradicting the original. It is optimistic, since the search stopped there."
            )
    seeds = {name: len(score.rows) for name, score in board.scores.items()}
    if max(seeds.values()) > 1:
        counts = {str(count) for count in seeds.values()}
        each = ", ".join(f"{n} for {name}" for name, n in seeds.items())
        listed = counts.pop() if len(counts) == 1 else each
        notes.append(f"Training seeds: {listed}. Figures are means over seeds, ± their standard deviation.")
    if compares and min(seeds.values()) == 1:
        notes.append(ONE_SEED)
    if board.baseline is None and compares:
        name, margin = results.baseline, results.clean_margin
        absent = f"The baseline {name} has no result here" if name else "There is no baseline"
        notes.append(f"{absent}, so the margin of {margin:g} points is from the best clean accuracy.")
    return notes
