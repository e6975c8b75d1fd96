"""A run's records, with their texts, for other tools."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from .. import store
from ..errors import unknown_name
from . import shards
from .escape import for_spreadsheet
from .model import Facts

if TYPE_CHECKING:
    import pandas as pd

FORMATS = ("jsonl", "csv")
COLUMNS = (
    *("dataset", "defense", "attack", "protocol", "seed", "example_id", "label", "original", "adversarial"),
    *("outcome", "correct", "queries", "words", "words_changed", "similarity", "out_of_queries", "note"),
    *("contradicts", "predicted", "unguided"),
)


def records_frame(run_dir: Path) -> pd.DataFrame:
    """One row for each stored record."""
    import pandas as pd

    return pd.DataFrame(_records(Path(run_dir), store.read_manifest(Path(run_dir))), columns=COLUMNS)


def export_records(run_dir: Path, stream: TextIO, format: str = "jsonl") -> None:
    """Writes each stored record. JSON Lines is exact, while CSV is made safe for spreadsheets."""
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    records = _records(Path(run_dir), store.read_manifest(Path(run_dir)))
    if format == "jsonl":
        stream.writelines(json.dumps(record) + "\n" for record in records)
        return
    writer = csv.writer(stream)
    writer.writerow(COLUMNS)
    writer.writerows([_csv_value(record.get(name)) for name in COLUMNS] for record in records)


def _csv_value(value: Any) -> Any:
    return for_spreadsheet(json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value)


def _records(run_dir: Path, manifest: Facts) -> Iterator[Facts]:
    for row in manifest["rows"]:
        for attack, cell in row["cells"].items():
            place = {
                "dataset": row["dataset"],
                "defense": row["defense"],
                "attack": attack,
                "protocol": manifest["protocol"]["name"],
                "seed": row["seed"],
            }
            verdicts: dict[int, bool] = {}
            for path in shards.stored_paths(run_dir, cell["meaning"]):
                verdicts |= shards.read_verdicts(path)
            for path in shards.stored_paths(run_dir, cell["shards"]):
                yield from (place | record for record in shards.read_shard(path, verdicts))
