"""Whether a run is good enough to pass in continuous integration, and what got worse."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import fisher_exact

from ..records.loaded import Results
from ..threat.withheld import WITHHELD
from .ranking import Board, grouped, make_boards
from .statistics import ALPHA, Difference, corrected, paired


class Shift(NamedTuple):
    """A row against the baseline, on one measure."""

    row: str
    measure: str
    lead: Difference  # its p is corrected over all the changes of the dataset
    worse: list[int]  # the ids of the examples that survive more often on the baseline


def measures(boards: list[Board]) -> Iterator[tuple[str, dict[str, np.ndarray | None]]]:
    """For each figure under attack of one dataset, what each row's examples did. None if it has no figure."""
    for board in boards:
        for attack in [None] if board.has_worst_case else board.measures:
            if not board.threat.endswith(WITHHELD):
                yield (
                    attack or board.threat,
                    {name: each.survived_under(attack) for name, each in board.scores.items()},
                )


def changes(boards: list[Board]) -> list[Shift]:
    """Every row is tested, ranked or not: one that has lost its rank has hardly stayed as good."""
    first, found = boards[0], []
    clean = "clean", {name: score.correct for name, score in first.scores.items()}
    for measure, hits in clean, *measures(boards):
        board = next((each for each in boards if measure in (each.threat, *each.attacks)), first)
        before = hits.get(first.baseline or "")
        for name in first.grid_order:
            if name != first.baseline and before is not None and (after := hits[name]) is not None:
                worse = board.example_ids[after.mean(0) < before.mean(0)].tolist()
                found.append(Shift(name, measure, paired([(after, before)]), worse))
    leads = corrected([each.lead for each in found])
    return [each._replace(lead=lead) for each, lead in zip(found, leads, strict=True)]


class PassMark(NamedTuple):
    floor: float | None = None
    forbids_regression: bool = False

    @property
    def is_set(self) -> bool:
        return self.floor is not None or self.forbids_regression

    def shortfalls(self, results: Results) -> list[str]:
        if not self.is_set:
            return []
        groups = grouped(make_boards(results), "dataset")
        return [f"on {name}, {each}" for name in results.datasets for each in self._on_dataset(groups[name])]

    def _on_dataset(self, boards: list[Board]) -> Iterator[str]:
        """A missing figure never passes, since a search that could not run is no evidence."""
        if not boards:
            yield "no attack has a result"
            return
        yield from self._false_positives(boards[0])
        for measure, hits in measures(boards):
            for name, own in hits.items():
                is_reference = self.forbids_regression and name == boards[0].baseline
                if own is None or not boards[0].scores[name].is_audited:
                    yield f"{name} has no conclusive figure under {measure}"
                elif self.floor and not is_reference and 100 * own.sum() < self.floor * own.size:
                    yield f"{name} has {100 * own.mean():.1f}% under {measure}, less than {self.floor:g}%"
        if self.forbids_regression:
            yield from self._regressions(boards)

    def _regressions(self, boards: list[Board]) -> Iterator[str]:
        shifts, baseline = changes(boards), boards[0].baseline
        for each in shifts:
            if each.lead.value < 0 and not each.lead.is_tie:
                yield (
                    f"{each.row} is {-each.lead.value:.1f} points worse than {baseline} "
                    f"({each.measure}, p = {each.lead.p:.2g})"
                )
        right = boards[0].scores[baseline].correct if baseline else None
        if right is not None and len(shifts) * paired([(np.zeros_like(right), right)]).p >= ALPHA:
            yield (
                f"{baseline} gets only {right[0].sum()} examples right, too few to show that even a model "
                "that gets none right is worse: attack more"
            )

    def _false_positives(self, board: Board) -> Iterator[str]:
        """Recall alone would pass a filter that flags everything."""
        counts = {}
        for name, score in board.scores.items():
            flagged, rows = score.false_positives
            counts[name] = [flagged, rows - flagged]
        before = counts.pop(board.baseline or "", None) if self.forbids_regression else None
        for name, own in counts.items():
            if own[0] > own[1]:
                yield f"{name} flags most rows of other classes"
            elif before and sum(own) and fisher_exact([own, before], "greater").pvalue < ALPHA / 2:
                yield f"{name} has {own[0]:,} false positives, and {board.baseline} has {before[0]:,}"
