"""One dataset's figures: training, and accuracy against edits, clean accuracy, queries and settings."""

from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from ..metrics.ranking import Board
from ..metrics.statistics import Estimate
from ..records.manifest import TRANSFER, Sweep
from .canvas import Canvas, literal, style
from .content import Picture, measure_name

MAX_LINES = 20
MAX_EDITS = 6
BUDGET_STEPS = 100
MAX_GAP_RATIO = 5


def draw_figures(boards: list[Board]) -> list[Picture]:
    dataset, first = boards[0].dataset, boards[0].scores
    names = [name for name, score in first.items() if score.clean]
    sweeps: dict[str, list[tuple[Sweep, str]]] = {}
    for name in sorted(names, key=boards[0].grid_order.index):
        if sweep := first[name].rows[0].sweep:
            sweeps.setdefault(sweep.setting, []).append((sweep, name))
    shown = names[:MAX_LINES]
    scope = f"on {dataset}" + f" (first {len(shown)} of {len(names)} rows)" * (shown != names)
    pictures = [draw(boards, shown, scope) for draw in (_edits, _trade_off, _budget, _curves)]
    pictures += [_sweep(boards, setting, points) for setting, points in sweeps.items()]
    return [picture for picture in pictures if picture]


def _edits(boards: list[Board], names: list[str], scope: str) -> Picture | None:
    boards = [
        each for each in boards if each.ranked_at and any(each.scores[name].bounds(1) for name in names)
    ]
    if not boards:
        return None
    caption = (
        f"{boards[0].noun} against the number of edits {scope}. Solid is exact, and dashed is an upper limit"
    )
    canvas = Canvas(caption, [board.threat for board in boards], names)
    for panel, board in zip(canvas.panels, boards, strict=True):
        for index, score in enumerate(board.scores[name] for name in names):
            bounds = [each for count in range(1, MAX_EDITS + 1) if (each := score.bounds(count))]
            if bounds and score.clean:
                heights = [score.clean.value, *(each.ends[1] for each in bounds)]
                exact = 1 + len(list(takewhile(lambda each: each.is_exact, bounds)))
                panel.plot(heights, linewidth=1, linestyle="--", color=style(index)["color"])
                panel.plot(heights[:exact], linewidth=1.6, **style(index))
        panel.set(
            xlabel="Words edited, at most",
            ylabel=f"{boards[0].noun} (%)",
            ylim=(-2, 102),
            xticks=range(MAX_EDITS + 1),
        )
    return canvas.picture("edits", boards[0].dataset)


def _trade_off(boards: list[Board], names: list[str], scope: str) -> Picture | None:
    measures = _measured(boards, names)
    ranked = {board for board, attack in measures if attack is None}
    measures = [(board, attack) for board, attack in measures if attack is None or board not in ranked]
    if not measures:
        return None
    unranked = {name for board in boards if board.ranks for name in board.unranked}
    legend = [name + " (not ranked)" * (name in unranked) for name in names]
    canvas = Canvas(
        f"Clean against robust accuracy {scope}", [measure_name(*each) for each in measures], legend
    )
    for panel, (board, attack) in zip(canvas.panels, measures, strict=True):
        panel.set(xlabel=f"Clean {board.noun.lower()} (%)", ylabel=f"{board.noun} under attack (%)")
        for index, score in enumerate(board.scores[name] for name in names):
            if score.clean and (robust := score.accuracy_under(attack)):
                errors = _errors([robust]), _errors([score.clean])
                panel.errorbar([score.clean.value], [robust.value], *errors, elinewidth=0.7, **style(index))
    return canvas.picture("tradeoff", boards[0].dataset)


def _budget(boards: list[Board], names: list[str], scope: str) -> Picture | None:
    attacks = [(board, attack) for board, attack in _measured(boards, names) if attack and attack != TRANSFER]
    if not attacks:
        return None
    canvas = Canvas(
        f"{boards[0].noun} against query budget {scope}", [attack for _, attack in attacks], names
    )
    for panel, (board, attack) in zip(canvas.panels, attacks, strict=True):
        scores = (board.scores[name].attacks[attack] for name in names)
        lines = {index: score for index, score in enumerate(scores) if score.accuracy}
        most = max(10, *(int(line.outcomes["queries"].max()) for line in lines.values()))
        budgets = np.geomspace(1, most, BUDGET_STEPS)
        for index, line in lines.items():
            panel.plot(budgets, line.accuracy_within(budgets), markevery=[-1], linewidth=1.2, **style(index))
        panel.set(xscale="log", xlabel="Queries allowed", ylabel=f"{boards[0].noun} (%)", ylim=(-2, 102))
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.minorticks_off()
    return canvas.picture("budget", boards[0].dataset)


def _curves(boards: list[Board], names: list[str], scope: str) -> Picture | None:
    """Of each row's first seed, with its stages end to end."""
    stages = [boards[0].scores[name].rows[0].stages or [] for name in names]
    if not any(stages):
        return None
    canvas = Canvas(f"Training {scope}. A ring marks the kept epoch", ["Loss", "Dev accuracy (%)"], names)
    losses, accuracies = canvas.panels
    for index, own in enumerate(stages):
        colour, start = style(index)["color"], 0
        for stage in own:
            parts = [
                np.linspace(at, at + 1, len(each) + 1)[1:] for at, each in enumerate(stage.losses, start)
            ]
            heights = np.array([loss for each in stage.losses for loss in each], float)
            losses.plot(np.concatenate(parts), heights, linewidth=1.2, markevery=[-1], **style(index))
            for line, values in ("-", stage.dev_accuracy), (":", stage.attacked_dev_accuracy):
                accuracies.plot(start + 1 + np.arange(len(values)), values, linestyle=line, **style(index))
            kept = start + stage.kept_epoch, stage.dev_accuracy[stage.kept_epoch - 1]
            accuracies.plot(*kept, marker="o", markersize=11, fillstyle="none", color=colour)
            start += len(stage.losses)
    if any(stage.attacked_dev_accuracy for own in stages for stage in own):
        accuracies.set_title("Dev accuracy (%), dotted under attack", fontsize=10)
    for panel in canvas.panels:
        panel.set_xlabel("Epochs")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return canvas.picture("training", boards[0].dataset)


def _sweep(boards: list[Board], setting: str, points: list[tuple[Sweep, str]]) -> Picture:
    dataset, names = boards[0].dataset, [name for _, name in points]
    places, ticks = _axis([sweep.value for sweep, _ in points])
    series = list(dict.fromkeys(sweep.series for sweep, _ in points))
    measures = _measured(boards, names)
    titles = ["Clean", *(measure_name(*each) for each in measures)]
    canvas = Canvas(f"{boards[0].noun} against {setting} on {dataset}", titles, series)
    columns = [[boards[0].scores[name].clean for name in names]]
    columns += [[board.scores[name].accuracy_under(attack) for name in names] for board, attack in measures]
    for panel, estimates in zip(canvas.panels, columns, strict=True):
        for index, name in enumerate(series):
            members = zip(places, estimates, points, strict=True)
            line = [(place, item) for place, item, (sweep, _) in members if item and sweep.series == name]
            line.sort(key=lambda point: point[0])
            heights = [item for _, item in line]
            x, y = [place for place, _ in line], [item.value for item in heights]
            panel.errorbar(x, y, _errors(heights), elinewidth=0.7, capsize=2, **style(index))
        panel.set(xlabel=literal(setting), ylabel=f"{boards[0].noun} (%)")
        if ticks:
            tilt, side = (30, "right") if sum(map(len, ticks.values())) > 30 else (0, "center")
            panel.set_xticks(list(ticks), list(ticks.values()), rotation=tilt, ha=side)
    return canvas.picture("sweep", dataset, setting)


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


def _measured(boards: list[Board], names: list[str]) -> list[tuple[Board, str | None]]:
    """The measures that some of these rows have. The exact searches have the picture of edits."""
    measures = [(board, each) for board in boards for each in ([None] if board.ranked_at else board.measures)]
    return [
        (board, each) for board, each in measures if any(board.scores[n].accuracy_under(each) for n in names)
    ]


def _errors(estimates: list[Estimate]) -> list[list[float]]:
    return [[item.value - item.low for item in estimates], [item.high - item.value for item in estimates]]
