"""One dataset's figures: clean against robust accuracy, accuracy against query budget, and sweeps."""

from typing import Any

import numpy as np

from ..metrics.ranking import Board
from ..metrics.scores import DefenseScore
from ..metrics.statistics import Estimate
from ..records.manifest import TRANSFER, Sweep
from .canvas import Canvas, literal, style
from .content import Picture, measure_name

MAX_LINES = 20
BUDGET_STEPS = 100
MAX_GAP_RATIO = 5


def draw_figures(board: Board) -> list[Picture]:
    scores = [score for score in board.scores.values() if score.clean]
    sweeps: dict[str, list[tuple[Sweep, DefenseScore]]] = {}
    for score in sorted(scores, key=lambda score: board.grid_order.index(score.name)):
        if sweep := score.rows[0].sweep:
            sweeps.setdefault(sweep.setting, []).append((sweep, score))
    shown = scores[:MAX_LINES]
    scope = f"on {board.dataset}" + f" (first {len(shown)} of {len(scores)} rows)" * (shown != scores)
    pictures = [_trade_off(board, shown, scope), _budget(board, shown, scope)]
    pictures += [_sweep(board, setting, points) for setting, points in sweeps.items()]
    return [picture for picture in pictures if picture]


def _trade_off(board: Board, scores: list[DefenseScore], scope: str) -> Picture | None:
    measures = _measured(board.measures, scores)
    if None in measures:
        measures = [None]
    if not measures:
        return None
    unranked = board.unranked if board.ranks else {}
    names = [score.name + " (not ranked)" * (score.name in unranked) for score in scores]
    canvas = Canvas(f"Clean against robust accuracy {scope}", [measure_name(m) for m in measures], names)
    for panel, measure in zip(canvas.panels, measures, strict=True):
        panel.set(xlabel="Clean accuracy (%)", ylabel="Accuracy under attack (%)")
        for index, score in enumerate(scores):
            if score.clean and (robust := score.accuracy_under(measure)):
                errors = _errors([robust]), _errors([score.clean])
                panel.errorbar([score.clean.value], [robust.value], *errors, elinewidth=0.7, **style(index))
    return canvas.picture("tradeoff", board.dataset)


def _budget(board: Board, scores: list[DefenseScore], scope: str) -> Picture | None:
    attacks = [attack for attack in _measured(board.measures, scores) if attack and attack != TRANSFER]
    if not attacks:
        return None
    canvas = Canvas(f"Accuracy against query budget {scope}", attacks, [score.name for score in scores])
    for panel, attack in zip(canvas.panels, attacks, strict=True):
        lines = {index: s.attacks[attack] for index, s in enumerate(scores) if s.accuracy_under(attack)}
        most = max(10, *(int(line.outcomes["queries"].max()) for line in lines.values()))
        budgets = np.geomspace(1, most, BUDGET_STEPS)
        for index, line in lines.items():
            panel.plot(budgets, line.accuracy_within(budgets), markevery=[-1], linewidth=1.2, **style(index))
        panel.set(xscale="log", xlabel="Queries allowed", ylabel="Accuracy (%)", ylim=(-2, 102))
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.minorticks_off()
    return canvas.picture("budget", board.dataset)


def _sweep(board: Board, setting: str, points: list[tuple[Sweep, DefenseScore]]) -> Picture:
    values = [sweep.value for sweep, _ in points]
    places, ticks = _axis(values)
    series = list(dict.fromkeys(sweep.series for sweep, _ in points))
    measures = _measured(board.measures, [score for _, score in points])
    titles = ["Clean", *map(measure_name, measures)]
    canvas = Canvas(f"Accuracy against {setting} on {board.dataset}", titles, series)
    columns = [[score.clean for _, score in points]]
    columns += [[score.accuracy_under(measure) for _, score in points] for measure in measures]
    for panel, estimates in zip(canvas.panels, columns, strict=True):
        for index, name in enumerate(series):
            members = zip(places, estimates, points, strict=True)
            line = [(place, item) for place, item, (sweep, _) in members if item and sweep.series == name]
            line.sort(key=lambda point: point[0])
            heights = [item for _, item in line]
            x, y = [place for place, _ in line], [item.value for item in heights]
            panel.errorbar(x, y, _errors(heights), elinewidth=0.7, capsize=2, **style(index))
        panel.set(xlabel=literal(setting), ylabel="Accuracy (%)")
        if ticks:
            tilt, side = (30, "right") if sum(map(len, ticks.values())) > 30 else (0, "center")
            panel.set_xticks(list(ticks), list(ticks.values()), rotation=tilt, ha=side)
    return canvas.picture("sweep", board.dataset, setting)


def _axis(values: list[Any]) -> tuple[list[float], dict[float, str]]:
    """Each value's place, and the ticks. Words, and numbers of very different sizes, are spaced evenly."""
    if all(type(value) in (int, float) for value in values):
        distinct = sorted(set(values))
        gaps = np.diff(distinct)
        if len(distinct) < 3 or gaps.max() <= MAX_GAP_RATIO * gaps.min():
            return values, {value: f"{value:g}" for value in distinct} if len(distinct) <= 12 else {}
        labels, order = [f"{value:g}" for value in values], [f"{value:g}" for value in distinct]
    else:
        labels = [str(value) for value in values]
        order = list(dict.fromkeys(labels))
    return [order.index(label) for label in labels], dict(enumerate(map(literal, order)))


def _measured(measures: list[str | None], scores: list[DefenseScore]) -> list[str | None]:
    return [measure for measure in measures if any(score.accuracy_under(measure) for score in scores)]


def _errors(estimates: list[Estimate]) -> list[list[float]]:
    return [[item.value - item.low for item in estimates], [item.high - item.value for item in estimates]]
