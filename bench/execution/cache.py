"""What runs share under BENCH_HOME, and removing the models that some runs do not need."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import Timeout

from .. import store
from ..errors import BenchError
from ..jobs.base import model_lock
from ..printing import size_text
from ..records.manifest import Manifest
from .run import exclusive

PARTS = {
    "models": "trained models and built resources",
    "merged": "adapters merged into their models",
    "synonyms": "synonym tables",
    "downloads": "downloads",
    "nltk_data": "NLTK's data",
    "from-driver": "copies of a driver's files, for this node's workers",
}
REMOVABLE = ("models", "merged")


def describe_cache(run_dirs: Sequence[Path], remove: bool) -> Iterator[str]:
    """With `remove`, it also deletes the models that none of the runs needs."""
    if remove and not run_dirs:
        raise BenchError("name the runs to keep, as in `bench cache runs/* --remove-unneeded`")
    with ExitStack() as held:
        needed: set[str] = set()
        for run_dir in {each.resolve() for each in run_dirs}:
            needed |= _needed_by(Manifest.read(run_dir))
            if remove:  # the manifest of a run in progress does not yet list all that it will need
                held.enter_context(exclusive(run_dir, "wait for it to end"))
        yield f"Stored in {store.home()}:"
        for name, what in PARTS.items():
            yield f"  {name + '/':<13}{size_text(_megabytes([store.home() / name])):>8}  {what}"
        if not run_dirs:
            yield "To see which models some runs do not need, name them: bench cache RUN_DIR..."
            return
        models = [each for part in REMOVABLE for each in store.home().glob(f"{part}/*/") if _is_ours(each)]
        spare = [each for each in models if each.name not in needed]
        yield f"These runs need {_counted([each for each in models if each.name in needed])}."
        if not remove:
            yield f"They do not need {_counted(spare)}." + " To remove them, add --remove-unneeded." * bool(
                spare
            )
            return
        freed = [size for each in spare if (size := _remove(each)) is not None]
        in_use = f" Another run is still training {len(spare) - len(freed)}." * (len(freed) < len(spare))
        yield f"Removed {len(freed):,} ({size_text(sum(freed))}).{in_use}"


def _needed_by(manifest: Manifest) -> set[str]:
    victims = [row.victim for row in manifest.rows]
    files = [*manifest.local.resources.values(), *(each.checkpoint for each in victims if each.checkpoint)]
    keys = [each.key for each in victims if each.key]
    return {*manifest.local.models, *keys, *(each.path.name for each in files)}


def _is_ours(folder: Path) -> bool:
    """BENCH_HOME may be a folder that also holds a user's own models."""
    return bool(re.fullmatch("[0-9a-f]{24}", folder.name)) and not folder.is_symlink()


def _remove(folder: Path) -> float | None:
    """The megabytes freed, or None if another run is training it."""
    with suppress(Timeout), model_lock(folder).acquire(blocking=False):
        megabytes, doomed = _megabytes([folder]), folder.with_suffix(".removed")
        shutil.rmtree(
            folder.rename(doomed)
        )  # so that an interruption leaves no half of a model under its key
        return megabytes
    return None


def _megabytes(folders: list[Path]) -> float:
    return sum(file.stat().st_size for folder in folders for file in store.files_in(folder)) / 1e6


def _counted(folders: list[Path]) -> str:
    return f"{len(folders):,} of the models ({size_text(_megabytes(folders))})"
