"""Reads a run's records, one shard at a time."""

from pathlib import Path

from .. import store
from .model import Facts


def stored_paths(run_dir: Path, keys: list[str]) -> list[Path]:
    """The files of those jobs that have finished."""
    paths = (store.result_path(run_dir, key) for key in keys)
    return [path for path in paths if path.is_file()]


def read_records(path: Path) -> list[Facts]:
    records = store.read_json(path).get("records")
    if not isinstance(records, list):
        raise store.DamagedFile(f"{path} holds no records; running its grid again rebuilds it")
    return records


def read_verdicts(path: Path) -> dict[int, bool]:
    """The meaning check's answer for each success of one shard."""
    return {record["example_id"]: record["contradicts"] for record in read_records(path)}


def read_shard(path: Path, verdicts: dict[int, bool]) -> list[Facts]:
    """The records, with `contradicts` added."""
    records = read_records(path)
    for record in records:
        record["contradicts"] = verdicts.get(record["example_id"])
        for optional in "predicted", "unguided":
            record.setdefault(optional, None)
    return records
