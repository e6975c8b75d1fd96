"""Which rows are ranked, in what order, and which of them can be told apart."""

from collections import defaultdict
from functools import cache, cached_property, partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from ..errors import unknown_name
from ..records.loaded import Results, Row
from ..records.outcomes import UNKNOWN
from ..records.shards import REWRITE
from .scores import INAPPLICABLE, INCOMPLETE, INCONCLUSIVE, NOT_RUN, DefenseScore, Scope
from .statistics import Difference, Estimate, corrected, mean_estimate, paired

ROUNDING = 1e-9
MAX_EDIT_COLUMNS = 3
type Question = tuple[str, str, str | None]  # two rows, and the attack to compare them under


class Comparison(NamedTuple):
    first: str
    second: str
    attack: str | None  # None for the measure that is ranked
    lead: Difference  # its p is corrected for the number of tests


class Board:
    """One dataset's leaderboard under one threat model."""

    def __init__(self, results: Results, dataset: str, threat: str = REWRITE) -> None:
        self.dataset, self.facts = dataset, results.datasets[dataset]
        self.threat, self.threat_facts = threat, results.threats.get(threat)
        self.ranked_at = self.threat_facts.ranked_at if self.threat_facts else None
        self.has_worst_case = bool(self.ranked_at or results.protocol.rules["worst_case"])
        by_defense: dict[str, list[Row]] = defaultdict(list)
        for row in (row for row in results.rows if row.dataset == dataset):
            by_defense[row.defense].append(row)
        own = [name for name, facts in results.attacks.items() if facts.threat == threat]
        cells = [
            (n, c) for rows in by_defense.values() for row in rows for n, c in row.cells.items() if n in own
        ]
        self.attacks = [attack for attack in own if any(attack == name for name, _ in cells)]
        self.has_meaning_check = any((cell.outcomes["contradicts"] != UNKNOWN).any() for _, cell in cells)
        self.has_gate = bool(results.protocol.rules.get("meaning_gate"))
        self.unjudged = {
            each
            for _, cell in cells
            for each in cell.outcomes["example_id"][cell.outcomes["unjudged"] > 0].tolist()
        }
        self.can_judge = 2 * len(self.unjudged) <= self.facts.examples
        left_out = tuple(self.unjudged) if self.can_judge else ()
        ids = max((cell.outcomes["example_id"] for _, cell in cells), key=len)
        self.example_ids = ids[~np.isin(ids, left_out)]
        scope = Scope(self.attacks, self.has_worst_case, self.ranked_at, left_out, self.can_judge)
        self.grid_order = list(by_defense)
        self.scores = {name: DefenseScore(rows, scope) for name, rows in by_defense.items()}
        self.ranked_at = self.ranked_at and self._edits_reached(self.ranked_at)

        clean = {name: score.clean.value for name, score in self.scores.items() if score.clean}
        self.baseline = results.baseline if results.baseline in clean else None
        reference = clean[self.baseline] if self.baseline else max(clean.values(), default=0.0)
        floor = reference - results.clean_margin - ROUNDING
        self.inaccurate = {name for name, value in clean.items() if value < floor}

        self.unranked = {name: why for name in self.scores if (why := self._why_unranked(name))}
        ranked = {name: s.ranked for name, s in self.scores.items() if s.ranked and name not in self.unranked}
        self.ranks, self.comparisons = _ranked([self], ranked, self.baseline, self._other_questions())
        self.scores = {name: self.scores[name] for name in self.ranks} | self.scores

    @property
    def is_evasion(self) -> bool:
        return self.facts.goal is not None and self.facts.goal.is_evasion

    @property
    def has_given_baseline(self) -> bool:
        """Whether the rows are compared with a user's own model."""
        return self.baseline is not None and not self.scores[self.baseline].rows[0].training

    @property
    def noun(self) -> str:
        return "Recall" if self.is_evasion else "Accuracy"

    @property
    def edit_counts(self) -> list[int]:
        """The numbers of edits that have a column."""
        if not self.ranked_at:
            return []
        cells = (each.outcomes for score in self.scores.values() for each in score.attacks.values())
        proved = max(int(each["safe_edits"].max(initial=0)) for each in cells)
        return list(range(1, max(2, self.ranked_at, min(proved, MAX_EDIT_COLUMNS)) + 1))

    @property
    def measures(self) -> list[str | None]:
        """The columns of accuracy under attack, with None for the one that is ranked."""
        return [None, *self.attacks] if self.has_worst_case else [*self.attacks]

    def untransferred(self, score: DefenseScore) -> list[str]:
        """The attacks whose texts were replayed against another row, and not against this one."""
        own = score.transferred
        return [] if own is None else sorted(self._transferred - own)

    @cached_property
    def _transferred(self) -> set[str]:
        return {attack for score in self.scores.values() for attack in score.transferred or ()}

    def _edits_reached(self, stated: int) -> int:
        """Fewer if no search proved or broke anything that deep, since the figures are then for fewer."""
        scores = self.scores.values()
        if all(ends.is_exact for score in scores if (ends := score.bounds(stated))):
            return stated
        return min(stated, max(each.deepest for score in scores for each in score.attacks.values()) or stated)

    def _why_unranked(self, name: str) -> str | None:
        score = self.scores[name]
        if score.clean is None or score.attacks_that_are(INCOMPLETE) or not score.is_audited:
            return "incomplete"
        if not self.can_judge:
            return "not judged"
        if name in self.inaccurate:
            return "low clean accuracy"
        if self.has_worst_case and score.is_control:
            return "control"
        if self.ranked_at and score.is_random:
            return "no proof"
        if self.has_worst_case and score.attacks_that_are(INCONCLUSIVE) and not score.ranked:
            return "inconclusive"
        if self.untransferred(score):
            return "fewer attacks"
        absent = (INAPPLICABLE, NOT_RUN)
        missed = score.attacks_that_are(*absent)
        # An attack that no row faced leaves them all with the same set.
        others_faced = any(
            s.attacks[attack].status not in absent for s in self.scores.values() for attack in missed
        )
        return "fewer attacks" if self.has_worst_case and (others_faced or not score.ranked) else None

    def _other_questions(self) -> list[Question]:
        """Those about rows that have no rank."""
        if self.has_worst_case:
            controls = [
                name for name, why in self.unranked.items() if why == "control" and self.scores[name].ranked
            ]
            is_ranked = self.baseline not in self.unranked
            return [(name, self.baseline, None) for name in controls if self.baseline and is_ranked]
        return [
            (name, self.baseline, attack)
            for name, score in self.scores.items()
            for attack in self.attacks
            if self.baseline and name != self.baseline and name not in self.unranked
            if score.accuracy_under(attack) and self.scores[self.baseline].accuracy_under(attack)
        ]


class Overall:
    """The ranking across the datasets of one threat model, of the defenses that are ranked on each."""

    def __init__(self, boards: list[Board], baseline: str | None) -> None:
        self.names = list(dict.fromkeys(name for board in boards for name in board.scores))
        self.clean, self.worst_case = {}, {}
        for name in (name for name in self.names if all(name in board.ranks for board in boards)):
            scores = [board.scores[name] for board in boards]
            self.clean[name] = mean_estimate([score.clean for score in scores if score.clean])
            self.worst_case[name] = mean_estimate([score.ranked for score in scores if score.ranked])
        self.ranks, self.comparisons = _ranked(boards, self.worst_case, baseline, [])
        self.names = list(dict.fromkeys([*self.ranks, *self.names]))


def make_boards(results: Results) -> list[Board]:
    """For each dataset, one for each threat model that it was attacked under."""
    present = {(row.dataset, results.attacks[name].threat) for row in results.rows for name in row.cells}
    threats = dict.fromkeys(facts.threat for facts in results.attacks.values())
    return [Board(results, *each) for each in product(results.datasets, threats) if each in present]


def grouped(boards: list[Board], by: str) -> dict[str, list[Board]]:
    """`by` is "dataset" or "threat"."""
    groups = defaultdict(list)
    for board in boards:
        groups[getattr(board, by)].append(board)
    return groups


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


def _ranked(
    boards: list[Board], scores: dict[str, Estimate], baseline: str | None, others: list[Question]
) -> tuple[dict[str, int], list[Comparison]]:
    """Best first. A row shares the rank above it until it is clearly behind that rank's first or last row."""
    order = sorted(scores, key=lambda name: -round(scores[name].value, 9))
    pairs = [(name, baseline) for name in order if name != baseline] if baseline and baseline in order else []
    asked = {frozenset(pair): pair for pair in [*pairwise(order), *pairs]}
    asked = {frozenset(pair): pair for pair in pairs} | asked
    test = cache(partial(compare, boards))
    while True:
        questions: list[Question] = [*((*pair, None) for pair in asked.values()), *others]
        leads = corrected([test(*question) for question in questions])
        comparisons = [Comparison(*question, lead) for question, lead in zip(questions, leads, strict=True)]
        parted = {frozenset(each[:2]) for each in comparisons if not each.lead.is_tie}
        ranks, first = dict.fromkeys(order[:1], 1), 0
        for at, (above, name) in enumerate(pairwise(order), 1):
            asked.setdefault(frozenset((order[first], name)), (order[first], name))
            if {frozenset((order[first], name)), frozenset((above, name))} & parted:
                first = at
            ranks[name] = first + 1
        if len(asked) + len(others) == len(questions):
            return ranks, comparisons


def compare(boards: list[Board], first: str, second: str, attack: str | None) -> Difference:
    pairs = []
    for board in boards:
        ours, theirs = (board.scores[name].survived_under(attack) for name in (first, second))
        assert ours is not None and theirs is not None
        pairs.append((ours, theirs))
    return paired(pairs)
