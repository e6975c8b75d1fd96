"""Which rows are ranked, in what order, and which of them can be told apart."""

from collections import defaultdict
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from ..errors import unknown_name
from ..records.loaded import Results, Row
from ..records.outcomes import UNKNOWN
from .scores import INAPPLICABLE, INCOMPLETE, INCONCLUSIVE, NOT_RUN, DefenseScore
from .statistics import ALPHA, Estimate, holm, mean_estimate, paired_p

ROUNDING = 1e-9


class Comparison(NamedTuple):
    first: str
    second: str
    attack: str | None  # None for the worst case
    difference: float  # in points
    p: float  # after Holm's correction

    @property
    def tied(self) -> bool:
        return self.p >= ALPHA


class Board:
    """One dataset's leaderboard."""

    def __init__(self, results: Results, dataset: str) -> None:
        self.dataset, self.facts = dataset, results.datasets[dataset]
        self.has_worst_case: bool = results.protocol.rules["worst_case"]
        by_defense: dict[str, list[Row]] = defaultdict(list)
        for row in (row for row in results.rows if row.dataset == dataset):
            by_defense[row.defense].append(row)
        cells = [item for rows in by_defense.values() for row in rows for item in row.cells.items()]
        self.attacks = [attack for attack in results.attacks if any(attack == name for name, _ in cells)]
        self.has_meaning_check = any((cell.outcomes["contradicts"] != UNKNOWN).any() for _, cell in cells)
        self.grid_order = list(by_defense)
        self.scores = {
            name: DefenseScore(rows, self.attacks, self.has_worst_case) for name, rows in by_defense.items()
        }

        clean = {name: score.clean.value for name, score in self.scores.items() if score.clean}
        self.baseline = results.baseline if results.baseline in clean else None
        reference = clean[self.baseline] if self.baseline else max(clean.values(), default=0.0)
        floor = reference - results.clean_margin - ROUNDING
        self.inaccurate = {name for name, value in clean.items() if value < floor}

        self.unranked = {name: why for name in self.scores if (why := self._why_unranked(name))}
        worst = {name: score.worst_case for name, score in self.scores.items() if name not in self.unranked}
        self.ranks = _ranks({name: value for name, value in worst.items() if value})
        self.scores = {name: self.scores[name] for name in self.ranks} | self.scores
        self.comparisons = _compare([self], self._questions())

    @property
    def measures(self) -> list[str | None]:
        """The columns of accuracy under attack, with None for the worst case."""
        return [None, *self.attacks] if self.has_worst_case else [*self.attacks]

    def untransferred(self, score: DefenseScore) -> list[str]:
        """The attacks whose texts were replayed against another row, and not against this one."""
        own = score.transferred
        return [] if own is None else sorted(self._transferred - own)

    @cached_property
    def _transferred(self) -> set[str]:
        return {attack for score in self.scores.values() for attack in score.transferred or ()}

    def _why_unranked(self, name: str) -> str | None:
        score = self.scores[name]
        if score.clean is None or score.attacks_that_are(INCOMPLETE) or not score.is_audited:
            return "incomplete"
        if name in self.inaccurate:
            return "low clean accuracy"
        if self.has_worst_case and score.attacks_that_are(INCONCLUSIVE):
            return "inconclusive"
        if self.untransferred(score):
            return "fewer attacks"
        absent = (INAPPLICABLE, NOT_RUN)
        missed = score.attacks_that_are(*absent)
        # An attack that no row faced leaves them all with the same set.
        others_faced = any(
            s.attacks[attack].status not in absent for s in self.scores.values() for attack in missed
        )
        return "fewer attacks" if self.has_worst_case and (others_faced or not score.worst_case) else None

    def _questions(self) -> list[tuple[str, str, str | None]]:
        if self.has_worst_case:
            return _ranked_questions(list(self.ranks), self.baseline)
        return [
            (name, self.baseline, attack)
            for name, score in self.scores.items()
            for attack in self.attacks
            if self.baseline and name != self.baseline and name not in self.unranked
            if score.accuracy_under(attack) and self.scores[self.baseline].accuracy_under(attack)
        ]


class Overall:
    """The ranking across datasets, of the defenses that are ranked on each."""

    def __init__(self, boards: list[Board], baseline: str | None) -> None:
        self.names = list(dict.fromkeys(name for board in boards for name in board.scores))
        self.clean, self.worst_case = {}, {}
        for name in (name for name in self.names if all(name in board.ranks for board in boards)):
            scores = [board.scores[name] for board in boards]
            self.clean[name] = mean_estimate([score.clean for score in scores if score.clean])
            self.worst_case[name] = mean_estimate([score.worst_case for score in scores if score.worst_case])
        self.ranks = _ranks(self.worst_case)
        self.names = list(dict.fromkeys([*self.ranks, *self.names]))
        self.comparisons = _compare(boards, _ranked_questions(list(self.ranks), baseline))


def make_boards(results: Results) -> list[Board]:
    present = {row.dataset for row in results.rows}
    return [Board(results, dataset) for dataset in results.datasets if dataset in present]


def with_baseline(results: Results, baseline: str | None) -> Results:
    """The results with a baseline that the user named, which has to be one of their rows."""
    names = {row.defense for row in results.rows}
    if baseline is not None and baseline not in names:
        raise unknown_name("baseline", baseline, names)
    return results.model_copy(update={"baseline": baseline or results.baseline})


def against_next(ranks: dict[str, int], comparisons: list[Comparison]) -> dict[str, Comparison]:
    """Each ranked row's comparison with the row beneath it."""
    by_pair = {frozenset((item.first, item.second)): item for item in comparisons}
    return {upper: by_pair[frozenset((upper, lower))] for upper, lower in pairwise(ranks)}


def _ranks(scores: dict[str, Estimate]) -> dict[str, int]:
    """Best first. Equal scores share a rank."""
    values = {name: round(score.value, 9) for name, score in scores.items()}
    order = sorted(values, key=lambda name: -values[name])
    return {name: 1 + sum(other > values[name] for other in values.values()) for name in order}


def _ranked_questions(order: list[str], baseline: str | None) -> list[tuple[str, str, str | None]]:
    pairs = [(name, baseline) for name in order if name != baseline] if baseline and baseline in order else []
    pairs += [pair for pair in pairwise(order) if pair not in pairs and pair[::-1] not in pairs]
    return [(first, second, None) for first, second in pairs]


def _compare(boards: list[Board], questions: list[tuple[str, str, str | None]]) -> list[Comparison]:
    differences, p_values = [], []
    for first, second, attack in questions:
        pairs = []
        for board in boards:
            ours, theirs = (board.scores[name].survived_under(attack) for name in (first, second))
            assert ours is not None and theirs is not None
            pairs.append((ours, theirs))
        differences.append(100 * sum(float(a.mean() - b.mean()) for a, b in pairs) / len(pairs))
        p_values.append(paired_p(pairs))
    answers = zip(questions, differences, holm(p_values), strict=True)
    return [Comparison(*question, difference, p) for question, difference, p in answers]
