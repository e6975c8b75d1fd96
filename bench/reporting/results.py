"""Loads run folders and published summaries."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import BenchError
from ..metrics.merge import check_samples, merge_into
from ..records.json_file import MANIFEST, SUMMARY
from ..records.loaded import Results, read_run
from ..records.summary import read_summary


def load_results(sources: Sequence[Path]) -> Results:
    """Merges comparable sources, each a run folder, a summary.json or a folder with one.

    The baseline and the clean margin are the first source's.
    """
    if not sources:
        raise BenchError("nothing to report: name a run folder or a summary.json")
    results = _load(Path(sources[0]))
    for source in sources[1:]:
        merge_into(results, _load(Path(source)), str(source))
    check_samples(results)
    return results


def _load(source: Path) -> Results:
    if source.name == MANIFEST and source.is_file():
        source = source.parent
    try:
        if (source / MANIFEST).is_file():
            return read_run(source)
        summary = source / SUMMARY if source.is_dir() else source
        if summary.is_file():
            return read_summary(summary)
    except (KeyError, ValueError, IndexError, OverflowError) as error:
        raise BenchError(f"{source} is not a valid run or summary: {error!r}") from error
    problem = f"holds neither {MANIFEST} nor {SUMMARY}" if source.exists() else "does not exist"
    raise BenchError(f"{source} {problem}")
