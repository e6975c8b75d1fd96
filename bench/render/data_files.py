"""CSV and JSON for other tools: the leaderboard's frame, and a run's records with their texts."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from ..errors import unknown_name
from ..printing import visible
from ..records.json_file import as_json
from ..records.loaded import Results
from ..records.manifest import Manifest
from ..records.shards import read_records, read_verdicts, stored_paths
from .escape import for_spreadsheet

if TYPE_CHECKING:
    import pandas as pd

FORMATS = ("jsonl", "csv")
RECORD_COLUMNS = (
    *("dataset", "defense", "attack", "protocol", "seed", "example_id", "label", "original", "adversarial"),
    *("outcome", "correct", "queries", "words", "words_changed", "similarity", "out_of_queries", "note"),
    *("contradicts", "predicted", "unguided", "threat", "safe_edits", "exhausted", "unjudged", "findings"),
)


def frame_csv(frame: pd.DataFrame) -> str:
    safe = frame.astype(object).map(for_spreadsheet, na_action="ignore")
    safe = safe.astype(frame.select_dtypes("Int64").dtypes.to_dict()).rename(columns=for_spreadsheet)
    return safe.to_csv(index=False, lineterminator="\r\n")


def frame_json(frame: pd.DataFrame, results: Results) -> str:
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return as_json(results.model_dump(exclude={"rows"}) | {"rows": rows}, indent=1) + "\n"


def records_frame(run_dir: Path) -> pd.DataFrame:
    """One row for each stored record."""
    import pandas as pd

    return pd.DataFrame(_records(run_dir, Manifest.read(run_dir)), columns=RECORD_COLUMNS)


def export_records(run_dir: Path, stream: TextIO, format: str = "jsonl") -> None:
    """JSON Lines is exact, while CSV is made safe for spreadsheets."""
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    records = _records(run_dir, Manifest.read(run_dir))
    if format == "jsonl":
        stream.writelines(json.dumps(record) + "\n" for record in records)
        return
    writer = csv.writer(stream)
    writer.writerow(RECORD_COLUMNS)
    writer.writerows([_csv_value(record[name]) for name in RECORD_COLUMNS] for record in records)


def _csv_value(value: Any) -> Any:
    value = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
    return for_spreadsheet(visible(value) if isinstance(value, str) else value)


def _records(run_dir: Path, manifest: Manifest) -> Iterator[dict[str, Any]]:
    for row in manifest.rows:
        for attack, cell in row.cells.items():
            place = {"dataset": row.dataset, "defense": row.defense, "attack": attack}
            place_and_run: dict[str, Any] = place | {"protocol": manifest.protocol.name, "seed": row.seed}
            place_and_run["threat"] = manifest.attacks[attack].threat
            verdicts: dict[int, bool] = {}
            for path in stored_paths(run_dir, cell.meaning):
                verdicts |= read_verdicts(path)
            for path in stored_paths(run_dir, cell.shards):
                for record in read_records(path):
                    yield place_and_run | vars(record) | {"contradicts": verdicts.get(record.example_id)}
