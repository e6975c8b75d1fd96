"""Loads run folders and published summaries."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import BenchError
from ..metrics.merge import check_samples, merge_into
from ..plugins.attack import ATTACKS
from ..plugins.defense import DEFENSES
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
    _add_credits(results)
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


def _add_credits(results: Results) -> None:
    """Results of version 0.2 have none, so those of the built-in plugins are looked up."""
    groups: list[tuple[Any, Any]] = [(DEFENSES, results.rows), (ATTACKS, results.attacks.values())]
    for registry, users in groups:
        built_in = registry.built_in_modules()
        for each in (each for each in users if each.credit is None and each.plugin in built_in):
            each.credit = registry.get(each.plugin).credited()
