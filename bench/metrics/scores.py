"""The metrics of one defense on one dataset under one threat model, over its seeds. See docs/metrics.md."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..records import outcomes as code
from ..records.loaded import Row
from ..records.manifest import TRANSFER
from .columns import COLUMNS
from .statistics import Estimate, estimate

COMPLETE, INCOMPLETE, NOT_RUN, INAPPLICABLE = "complete", "incomplete", "not run", "not applicable"
INCONCLUSIVE = "inconclusive"  # every example has a record, but too few had a real search
MIN_UNGUIDED_SHARE = 0.1  # of the attacked examples: a few survivors with flat scores decide nothing


class Scope(NamedTuple):
    """What the rows of one table have in common."""

    attacks: list[str]
    has_worst_case: bool
    ranked_at: int | None = None  # the number of edits, under a finite threat model
    left_out: tuple[int, ...] = ()  # the ids of the examples that the threat model cannot judge
    can_judge: bool = True


class Bounds(NamedTuple):
    """The examples that are proved safe, and those that no attack broke, as seeds by examples."""

    proved: np.ndarray
    unbroken: np.ndarray

    @property
    def is_exact(self) -> bool:
        return bool((self.proved == self.unbroken).all())

    @property
    def ends(self) -> tuple[float, float]:
        return 100 * float(self.proved.mean()), 100 * float(self.unbroken.mean())


@dataclass
class AttackScore:
    status: str
    outcomes: np.ndarray  # seeds by examples when complete, and otherwise whatever was stored
    failures: list[str]  # why it is incomplete or inconclusive

    @property
    def is_finished(self) -> bool:
        return self.status in (COMPLETE, INCONCLUSIVE)

    def has(self, outcome: int) -> np.ndarray:
        return self.outcomes["outcome"] == outcome

    @cached_property
    def accuracy(self) -> Estimate | None:
        return estimate(self.has(code.FAILED)) if self.status == COMPLETE else None

    @property
    def at_most(self) -> float | None:
        """In place of the accuracy, if that is inconclusive."""
        return _mean(self.has(code.FAILED), 100) if self.status == INCONCLUSIVE else None

    @cached_property
    def meaning_checked(self) -> bool:
        return bool((self.outcomes["contradicts"][self.has(code.SUCCESS)] != code.UNKNOWN).all())

    @cached_property
    def details(self) -> dict[str, float | None]:
        """Each of COLUMNS, or None for a mean over nothing."""
        attacked = self.outcomes[(self.has(code.SUCCESS) | self.has(code.FAILED)) & self.is_finished]
        return {name: _mean(column.values(attacked), column.scale) for name, column in COLUMNS.items()}

    @property
    def deepest(self) -> int:
        """The most edits at which an example was proved safe or broken."""
        broken = self.outcomes["words_changed"][self.has(code.SUCCESS)]
        return int(max(self.outcomes["safe_edits"].max(initial=0), broken.max(initial=0)))

    def bounds(self, edits: float) -> Bounds:
        table, survivors = self.outcomes, self.outcomes[self.has(code.FAILED)]
        unbroken = self.has(code.FAILED) | (self.has(code.SUCCESS) & (table["words_changed"] > edits))
        # A word list that offers next to nothing would prove any model safe.
        had_edits = not _are_most(int((survivors["queries"] <= 1).sum()), table)
        return Bounds(
            unbroken & ((table["safe_edits"] >= edits) | (table["exhausted"] > 0)) & had_edits, unbroken
        )

    def accuracy_within(self, budgets: np.ndarray) -> np.ndarray:
        """The accuracy, had each search been stopped at each budget."""
        costs = np.sort(self.outcomes["queries"][self.has(code.SUCCESS)])
        too_costly = len(costs) - np.searchsorted(costs, budgets, side="right")
        return 100 * (self.has(code.FAILED).sum() + too_costly) / self.outcomes.size


class DefenseScore:
    def __init__(self, rows: list[Row], scope: Scope) -> None:
        self.rows = sorted(rows, key=lambda row: row.seed)
        self.name = rows[0].defense
        self.attacks = {attack: _attack_score(self.rows, attack, scope) for attack in scope.attacks}
        self.labels, self.correct = _clean_hits(self.rows, scope)
        self.clean = _estimate(self.correct)
        self.train_seconds = _mean(np.array([r.train_seconds for r in rows if r.train_seconds is not None]))

        self.survived = self.worst_case_by_meaning = self.worst_case_at_most = None
        finished = [score for score in self.attacks.values() if score.is_finished]
        if scope.has_worst_case and finished and not self.attacks_that_are(INCOMPLETE):
            survived = np.logical_and.reduce([score.has(code.FAILED) for score in finished])
            if self.attacks_that_are(INCONCLUSIVE):
                self.worst_case_at_most = _mean(survived, 100)
            else:
                self.survived = survived
                if all(score.meaning_checked for score in finished):
                    excused = [s.has(code.FAILED) | (s.outcomes["contradicts"] == code.YES) for s in finished]
                    self.worst_case_by_meaning = estimate(np.logical_and.reduce(excused))
        self.worst_case = _estimate(self.survived)
        self._ranked_hits, self.ranked = self.survived, self.worst_case
        if scope.ranked_at and (bounds := self.bounds(scope.ranked_at)):
            is_sound = bounds.is_exact or self.survived is not None
            self._ranked_hits = bounds.unbroken if is_sound else None
            self.ranked = _estimate(self._ranked_hits)

    def bounds(self, edits: float) -> Bounds | None:
        """Under a finite threat model, the accuracy at up to this many edits lies between these."""
        each = [score.bounds(edits) for score in self.attacks.values() if score.is_finished]
        if not each or self.attacks_that_are(INCOMPLETE):
            return None
        proved, unbroken = zip(*each, strict=True)
        return Bounds(np.any(proved, 0) & np.all(unbroken, 0), np.all(unbroken, 0))

    @property
    def is_control(self) -> bool:
        return any(row.credit and row.credit.control for row in self.rows)

    @property
    def is_random(self) -> bool:
        return any(row.audit and row.audit.random for row in self.rows)

    def attacks_that_are(self, *statuses: str) -> list[str]:
        return [attack for attack, score in self.attacks.items() if score.status in statuses]

    @property
    def is_audited(self) -> bool:
        return all(row.audit is not None for row in self.rows)

    @property
    def false_positives(self) -> tuple[int, int]:
        """Over its seeds, the rows of other classes that it flags, and all of those rows."""
        audits = [row.audit for row in self.rows if row.audit]
        return sum(each.false_positives for each in audits), sum(each.other_rows for each in audits)

    @property
    def transferred(self) -> set[str] | None:
        """The attacks whose texts were replayed against every seed, if any were."""
        replayed = [row for row in self.rows if TRANSFER in row.cells.keys() & self.attacks]
        sources = [set(row.cells[TRANSFER].sources) for row in replayed]
        return set.intersection(*sources) if sources else None

    def count(self, outcome: int) -> int:
        return sum(int(score.has(outcome).sum()) for score in self.attacks.values())

    def survived_under(self, attack: str | None) -> np.ndarray | None:
        """The examples that one attack left correct, or for None those by which the row is ranked."""
        if attack is None:
            return self._ranked_hits
        return self.attacks[attack].has(code.FAILED) if self.attacks[attack].status == COMPLETE else None

    def by_class(self, measures: list[str | None]) -> Iterator[tuple[int, int, list[Estimate | None]]]:
        """Each label, its number of examples, and its accuracy: clean, then under each measure."""
        matrices = [self.correct, *map(self.survived_under, measures)]
        for label in np.unique([] if self.labels is None else self.labels).tolist():
            members = self.labels == label
            estimates = [None if hits is None else estimate(hits[:, members]) for hits in matrices]
            yield label, int(members.sum()), estimates

    def accuracy_under(self, attack: str | None) -> Estimate | None:
        return self.ranked if attack is None else self.attacks[attack].accuracy


def _attack_score(rows: list[Row], attack: str, scope: Scope) -> AttackScore:
    cells = {row.seed: row.cells[attack] for row in rows if attack in row.cells}
    if not cells:
        return AttackScore(NOT_RUN, code.joined([]), [])
    stored = [_judged(cell.outcomes, scope) for cell in cells.values()]
    failures = [f"seed {seed} has {cell.failure}" for seed, cell in cells.items() if cell.failure]
    failures += [f"seed {row.seed} was not run" for row in rows if row.seed not in cells]
    if failures:
        return AttackScore(INCOMPLETE, np.concatenate(stored), failures)
    score = AttackScore(COMPLETE, np.stack(stored), [])
    has_run = (score.has(code.SUCCESS) | score.has(code.FAILED)).any()
    if not scope.can_judge or (score.has(code.NOT_APPLICABLE).any() and not has_run):
        score.status = INAPPLICABLE
    elif reasons := [reason for seed in stored if (reason := _why_inconclusive(seed))]:
        score.status, score.failures = INCONCLUSIVE, reasons[:1]
    return score


def _why_inconclusive(outcomes: np.ndarray) -> str | None:
    survivors = outcomes[outcomes["outcome"] == code.FAILED]
    attacked = len(survivors) + int((outcomes["outcome"] == code.SUCCESS).sum())
    overruled, spent = survivors["overruled"] == code.YES, survivors["out_of_queries"] == code.YES
    if (cut_short := int((overruled | spent).sum())) > attacked / 2:
        causes = {"the referee overruled its text": overruled.any(), "it ran out of queries": spent.any()}
        return f"{' or '.join(filter(causes.get, causes))} on {cut_short:,} of {attacked:,} examples"
    is_settled = (survivors["exhausted"] == code.YES) & (survivors["queries"] > 1)
    if _are_most(int(((survivors["unguided"] == code.YES) & ~is_settled).sum()), outcomes):
        return "it had nothing to try, or no score to follow, on most examples that survived"
    return None


def _are_most(count: int, outcomes: np.ndarray) -> bool:
    """Whether so many of the survivors are most of them, and enough to matter."""
    survivors, successes = (int((outcomes["outcome"] == each).sum()) for each in (code.FAILED, code.SUCCESS))
    return count > max(survivors / 2, MIN_UNGUIDED_SHARE * (survivors + successes))


def _judged(outcomes: np.ndarray, scope: Scope) -> np.ndarray:
    return outcomes[~np.isin(outcomes["example_id"], scope.left_out)] if scope.left_out else outcomes


def _clean_hits(rows: list[Row], scope: Scope) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The labels, and which clean texts were right. Each seed needs one complete cell."""
    hits = []
    for row in rows:
        complete = [_judged(cell.outcomes, scope) for cell in row.cells.values() if cell.failure is None]
        if not complete:
            return None, None
        correct = complete[0]["correct"]
        for other in complete[1:]:
            correct = np.where(correct == code.UNKNOWN, other["correct"], correct)
        hits.append(correct == code.YES)
    return complete[0]["label"], np.stack(hits)


def _estimate(hits: np.ndarray | None) -> Estimate | None:
    return None if hits is None else estimate(hits)


def _mean(values: np.ndarray, scale: float = 1) -> float | None:
    return scale * float(values.sum()) / values.size if values.size else None
