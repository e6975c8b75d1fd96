"""summary.json: enough to rebuild every table and to merge, and safe to publish."""

import json
from pathlib import Path

from .. import store
from ..errors import BenchError
from . import outcomes
from .model import ROW_FACTS, SHARED_FACTS, Cell, Facts, Results, Row


def summary_text(results: Results) -> str:
    samples: dict[bytes, tuple[int, Facts]] = {}

    def cell_entry(cell: Cell) -> Facts:
        # The failure stays out, since it is about one machine.
        columns = {name: cell.outcomes[name] for name in outcomes.SAMPLE_FIELDS}
        key = b"".join(column.tobytes() for column in columns.values())
        if key not in samples:
            samples[key] = len(samples), {name: column.tolist() for name, column in columns.items()}
        facts = {"sample": samples[key][0], "bypassed": cell.bypassed, "sources": cell.sources}
        return facts | outcomes.packed(cell.outcomes)

    rows = [
        {name: getattr(row, name) for name in ROW_FACTS}
        | {"cells": {attack: cell_entry(cell) for attack, cell in row.cells.items()}}
        for row in results.rows
    ]
    content = {
        "format": store.FORMAT,
        "runs": results.runs,
        **{name: getattr(results, name) for name in SHARED_FACTS},
        "samples": [sample for _, sample in samples.values()],
        "rows": rows,
    }
    return json.dumps(content, separators=(",", ":")) + "\n"


def read_summary(path: Path) -> Results:
    content = store.read_json(path)
    if "samples" not in content:
        raise BenchError(f"{path} is not a summary: name a run folder or its {store.SUMMARY}")
    rows = []
    for entry in content["rows"]:
        expected = content["datasets"][entry["dataset"]]["examples"]
        cells = {
            attack: Cell.of(outcomes.unpacked(content["samples"][cell["sample"]], cell), expected, cell, [])
            for attack, cell in entry["cells"].items()
        }
        rows.append(Row.of(entry, cells))
    return Results.of(content, content["runs"], rows)
