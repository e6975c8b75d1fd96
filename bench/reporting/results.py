"""Loads run folders and published summaries."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .. import store
from ..errors import BenchError
from . import outcomes, shards
from .merge import check_samples, merge_into
from .migrations import upgraded
from .model import RUN_FACTS, Cell, Facts, Results, Row
from .summary import read_summary

_MALFORMED = (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError)


def load_results(sources: Sequence[Path]) -> Results:
    """Merges comparable sources, each a run folder, a summary.json or a folder with one.

    The baseline and the clean margin are the first source's.
    """
    if not sources:
        raise BenchError("nothing to report: name a run folder or a summary.json")
    results = upgraded(_load(Path(sources[0])))
    for source in sources[1:]:
        merge_into(results, upgraded(_load(Path(source))), str(source))
    check_samples(results)
    return results


def _load(source: Path) -> Results:
    if source.name == store.MANIFEST and source.is_file():
        source = source.parent
    try:
        if (source / store.MANIFEST).is_file():
            return _read_run(source)
        summary = source / store.SUMMARY if source.is_dir() else source
        if summary.is_file():
            return read_summary(summary)
    except _MALFORMED as error:
        raise BenchError(f"{source} is not a valid run or summary: {error!r}") from error
    problem = f"holds neither {store.MANIFEST} nor {store.SUMMARY}" if source.exists() else "does not exist"
    raise BenchError(f"{source} {problem}")


def _read_run(run_dir: Path) -> Results:
    manifest = store.read_manifest(run_dir)
    rows = []
    for entry in manifest["rows"]:
        expected = manifest["datasets"][entry["dataset"]]["examples"]
        cells = {attack: _read_cell(run_dir, cell, expected) for attack, cell in entry["cells"].items()}
        rows.append(Row.of(entry, cells))
    return Results.of(manifest, [{name: manifest[name] for name in RUN_FACTS}], rows)


def _read_cell(run_dir: Path, entry: Facts, expected: int) -> Cell:
    """Damage costs only the cell that it is in, so that the rest of a long run is still reported."""
    verdicts: dict[int, bool] = {}
    for path in shards.stored_paths(run_dir, entry["meaning"]):
        with suppress(store.DamagedFile):  # those successes then show as unchecked
            verdicts |= shards.read_verdicts(path)

    parts, with_successes, reason = [], [], entry["failure"]
    for path in shards.stored_paths(run_dir, entry["shards"]):
        try:
            parts.append(outcomes.from_records(shards.read_shard(path, verdicts)))
        except (store.DamagedFile, *_MALFORMED):
            reason = reason or f"records/{path.name} is damaged; running the grid again rebuilds it"
            continue
        if (parts[-1]["outcome"] == outcomes.SUCCESS).any():
            with_successes.append(path)
    return Cell.of(outcomes.joined(parts), expected, entry | {"failure": reason}, with_successes)
