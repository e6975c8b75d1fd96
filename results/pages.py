"""Writes the verdict and the README's figures from the stored summaries: python results/pages.py

A template states each claim that it makes in words with `holds`, so new results that contradict the words
stop it until they are rewritten.
"""

import math
import re
from collections.abc import Iterable
from functools import cache
from itertools import product
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd

from bench.metrics.ranking import Board, make_boards
from bench.metrics.statistics import Difference, corrected, estimate, paired
from bench.render.content import accuracy, number, p_value, points
from bench.render.published import paper_entries
from bench.reporting.results import load_results

RESULTS = Path(__file__).resolve().parent
_MARKED = re.compile(r"(<!-- From results/templates/(\S+) -->\n).*?(<!-- End -->)", re.DOTALL)


class Published:
    """One folder of results.

    A measure is "clean", an attack, a threat model for its ranked figure, or an exact "synonym at 1".
    """

    def __init__(self, name: str) -> None:
        self.results = load_results([RESULTS / name])
        self.boards = {board.threat: board for board in make_boards(self.results)}
        (self.facts,) = self.results.datasets.values()

    def hits(self, row: str, measure: str) -> np.ndarray:
        """Which examples survive, as seeds by examples. An inconclusive cell has no answer."""
        measure, _, edits = measure.partition(" at ")
        score = self._board(measure).scores[row]
        if edits:
            ends = score.bounds(int(edits))
            assert ends and ends.is_exact
            return ends.unbroken
        attack = None if measure in self.boards else measure
        found = score.correct if measure == "clean" else score.survived_under(attack)
        if found is None:
            raise ValueError(f"{row} has no figure under {measure}")
        return found

    def accuracy(self, row: str, measure: str) -> float:
        return estimate(self.hits(row, measure)).value

    def with_interval(self, row: str, measure: str) -> str:
        return accuracy(estimate(self.hits(row, measure)))

    def at_most(self, row: str, attack: str) -> float | None:
        return self._board(attack).scores[row].attacks[attack].at_most

    def at_limit(self, row: str, threat: str) -> float | None:
        """What the exact search's beam leaves when as many words may change as for the named attacks."""
        return ends.ends[1] if (ends := self.boards[threat].scores[row].bounds(math.inf)) else None

    def is_exact(self, row: str, threat: str) -> bool:
        board = self.boards[threat]
        return bool(board.ranked_at and (ends := board.scores[row].bounds(board.ranked_at)) and ends.is_exact)

    def lead(self, first: str, second: str, measure: str) -> Difference:
        return paired([(self.hits(first, measure), self.hits(second, measure))])

    def tested(self, first: str, second: str, threat: str) -> Difference:
        """The lead in a threat model's ranked figure, with the p that the report gives it."""
        (test,) = (each for each in self.boards[threat].comparisons if {*each[:2]} == {first, second})
        return self.lead(first, second, threat)._replace(p=test.lead.p)

    def leads(
        self, pairs: Iterable[tuple[str, str]], measures: list[str]
    ) -> dict[tuple[str, ...], Difference]:
        """Of each pair under each measure, with p corrected for them all."""
        questions = [(*pair, measure) for pair in pairs for measure in measures]
        return dict(zip(questions, corrected([self.lead(*each) for each in questions]), strict=True))

    def within(self, row: str, attack: str, threat: str) -> tuple[float, Difference]:
        """Its accuracy within the edits of a threat model's ranked figure, and the excess over that."""
        score = self._board(attack).scores[row].attacks[attack]
        hits = score.bounds(self.boards[threat].ranked_at or 0).unbroken
        return estimate(hits).value, paired([(hits, self.hits(row, threat))])

    def missed(self, row: str, measure: str, exact: list[str]) -> float:
        """The percentage of a measure's survivors that one of those exact searches breaks."""
        safe = np.logical_and.reduce([self.hits(row, each) for each in exact])
        return 100 * float(1 - safe[self.hits(row, measure)].mean())

    def by_seed(self, row: str, measure: str) -> list[float]:
        return (100 * self.hits(row, measure).mean(1)).tolist()

    def in_class(self, row: str, threat: str, label: str) -> float:
        """A threat model's ranked figure on one class."""
        classes = self.boards[threat].scores[row].by_class([None])
        return next(
            ranked.value for at, _, (_, ranked) in classes if ranked and self.facts.labels[at] == label
        )

    def kept_epoch(self, row: str) -> int:
        return (self._board("clean").scores[row].rows[0].stages or [])[-1].kept_epoch

    def training(self) -> str:
        row = next(each for each in self.results.rows if each.defense == "subspace")
        rows, epochs, steps = self.facts.train_rows, row.training["epochs"], row.settings["steps"]
        return f"{rows:,} rows × {epochs} epochs, {steps} perturbed passes"

    def _board(self, measure: str) -> Board:
        threat = self.results.attacks[measure].threat if measure in self.results.attacks else measure
        return next(iter(self.boards.values())) if measure == "clean" else self.boards[threat]


def holds(claim: object) -> str:
    if not claim:
        raise ValueError("the results no longer bear out this sentence: rewrite it")
    return ""


def paper(table: int, row: str) -> float:
    """The Subspace Defense paper's accuracy on SST-2 under TextFooler."""
    by_place = {(each["dataset"], each["attack"], each["defense"]): each for each in paper_entries(table)}
    return float(by_place["sst2", "textfooler", row]["aua"])


def pages() -> dict[Path, str]:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(RESULTS / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"number": number, "points": points, "p": p_value, "count": "{:,}".format}
    templates.globals |= {"published": cache(Published), "holds": holds, "paper": paper, "product": product}
    templates.globals["spectrum"] = lambda name: pd.read_csv(RESULTS / "sst2-spectrum" / f"{name}.csv")

    def filled(marked: re.Match[str]) -> str:
        return marked[1] + templates.get_template(marked[2]).render() + marked[3]

    paths = RESULTS.parent / "README.md", RESULTS / "verdict.md"
    return {path: _MARKED.sub(filled, path.read_text("utf-8")) for path in paths}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
