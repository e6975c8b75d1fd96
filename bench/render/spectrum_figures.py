"""The pictures and CSV files of `bench spectrum`."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from .. import store
from .canvas import Canvas, style

ACCURACIES = ("clean", "stored attacks", "attacked afresh")


def write_spectrum(tables: dict[str, pd.DataFrame], folder: Path, subject: str) -> None:
    for name, canvas in _canvases(tables, subject):
        store.write_text(folder / f"{name}.csv", tables[name].to_csv(index=False, float_format="%.5g"))
        store.write_bytes(folder / f"{name}.png", canvas.picture(name).png)


def _canvases(tables: dict[str, pd.DataFrame], subject: str) -> Iterator[tuple[str, Canvas]]:
    yield "singular_values", _lines(tables["singular_values"], subject, "Singular values", yscale="log")
    yield "overlap", _lines(tables["overlap"], subject, "Overlap of the leading subspaces", ylim=(0, 1.02))
    yield "projection", _projection(tables["projection"], subject)
    yield "magnitudes", _magnitudes(tables["magnitudes"], subject)


def _lines(table: pd.DataFrame, subject: str, title: str, **axes: object) -> Canvas:
    across, *series = table.columns
    canvas = Canvas(subject, [title], series)
    for index, name in enumerate(series):
        canvas.panels[0].plot(table[across], table[name], markevery=0.1, **style(index))
    canvas.panels[0].set(xlabel=across.capitalize(), xscale="log", **axes)
    canvas.panels[0].xaxis.set_major_formatter("{x:g}")
    canvas.panels[0].tick_params(which="minor", labelbottom=False)
    return canvas


def _projection(table: pd.DataFrame, subject: str) -> Canvas:
    measures = [name for name in ACCURACIES if table[name].notna().any()]
    legend = ["clean subspace", "adversarial subspace", "no projection"]
    canvas = Canvas(f"Accuracy after projection: {subject}", [name.capitalize() for name in measures], legend)
    by_subspace = dict(list(table.groupby("subspace")))
    dimensions = by_subspace["clean"]["dimension"]
    for panel, measure in zip(canvas.panels, measures, strict=True):
        for index, name in enumerate(("clean", "adversarial")):
            panel.plot(dimensions, by_subspace[name][measure], **style(index))
        panel.plot(dimensions, [by_subspace["none"][measure].item()] * len(dimensions), "--", **style(2))
        panel.set(xlabel="Dimension", ylabel="Accuracy (%)", xscale="log", ylim=(-2, 102))
        panel.set_xticks(dimensions, map(str, dimensions))
        panel.minorticks_off()
    return canvas


def _magnitudes(table: pd.DataFrame, subject: str) -> Canvas:
    kinds, stages = ["clean", "adversarial", "perturbation"], ["before", "after"]
    titles = [f"{stage.capitalize()} projection" for stage in stages]
    canvas = Canvas(f"Feature magnitudes: {subject}", titles, kinds)
    for panel, stage in zip(canvas.panels, stages, strict=True):
        for index, kind in enumerate(kinds):
            span, colour = (0, table.max(axis=None) if len(table) else 1), style(index)["color"]
            panel.hist(table[f"{kind} {stage}"], bins=20, range=span, histtype="step", color=colour)
        panel.set(xlabel="Norm (features are centred)", ylabel="Examples")
    return canvas
