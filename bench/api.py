"""The commands as Python functions. Each imports what it needs when it is called."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import BenchError
from .records.json_file import MANIFEST

if TYPE_CHECKING:
    from pandas import DataFrame

    from .analysis.stored import TrainedDefense
    from .records.loaded import Results
    from .request import Request

PathLike = str | Path


def run(grid: PathLike | None = None, **options: Any) -> DataFrame:
    """Runs a grid and returns its leaderboard. `options` are those of `bench run`, with lists for A,B.

    Example: `bench.run("demo", defenses=["finetune", "subspace"], settings={"subspace.rank": 3})`.
    With `against="results/sst2"`, the set-up is that table's and the leaderboard is the merged one.
    If a cell does not finish, the report is written and BenchError is raised.
    """
    from .request import Request

    return _finished(Request.for_grid(grid, options), "bench.run")


def attack(model: Any, data: PathLike, **options: Any) -> DataFrame:
    """Attacks a victim, or each in a list or in a mapping from names. See docs/attacking-your-model.md.

    `options` are those of `bench attack`, such as `text_columns`, `label_map`, `head` and `evade`.
    A result under `fail_under`, or a regression under `fail_on_regression`, raises BenchError.
    """
    from .request import Request

    return _finished(Request.for_model(model, data, options), "bench.attack")


def export(run_dir: PathLike) -> DataFrame:
    """One row for each attacked example."""
    from .render.data_files import records_frame

    return records_frame(Path(run_dir))


def report(*sources: PathLike, out: PathLike | None = None, baseline: str | None = None) -> DataFrame:
    """Rebuilds the report of a run, or merges runs and published summaries into `out`."""
    return rebuild_report([Path(source) for source in sources], Path(out) if out else None, baseline)[1]


def rebuild_report(
    sources: Sequence[Path], out: Path | None, baseline: str | None
) -> tuple[Results, DataFrame]:
    from .reporting.results import load_results
    from .reporting.write import write_report

    results = load_results(sources)
    # Never a published folder by default: its summary is the only copy of its results.
    out = out or next((source for source in sources if (source / MANIFEST).is_file()), None)
    if out is None:
        raise BenchError("say where to write the report with --out DIR")
    return results, write_report(results, out, baseline)


def verify(run_dir: PathLike, *, plugins: Sequence[PathLike] = ()) -> DataFrame:
    """For each cell, how many successes were replayed and a list of `problems`."""
    from .analysis.stored import StoredRun
    from .analysis.verify import verify_run

    return verify_run(StoredRun(Path(run_dir), plugins))


def load_defense(
    run_dir: PathLike,
    defense: str,
    *,
    dataset: str | None = None,
    seed: int | None = None,
    plugins: Sequence[PathLike] = (),
) -> TrainedDefense:
    """The model behind a row of a run."""
    from .analysis.stored import StoredRun

    stored = StoredRun(Path(run_dir), plugins)
    return stored.load(stored.find(defense, dataset, seed))


def spectrum(
    run_dir: PathLike,
    *,
    defense: str = "finetune",
    attack: str | None = None,
    dataset: str | None = None,
    seed: int | None = None,
    fresh: int = 50,
    plugins: Sequence[PathLike] = (),
) -> dict[str, DataFrame]:
    """Writes pictures and CSV files to `run_dir/spectrum`, and returns their tables."""
    from .analysis.spectrum import analyse
    from .analysis.stored import StoredRun
    from .records.shards import REWRITE
    from .render.spectrum_figures import write_spectrum

    stored = StoredRun(Path(run_dir), plugins)
    row = stored.find(defense, dataset, seed)
    attack = attack or min(row.cells, key=lambda name: stored.manifest.attacks[name].threat != REWRITE)
    tables = analyse(stored, row, attack, fresh)
    write_spectrum(tables, Path(run_dir) / "spectrum", f"{row.dataset}, {row.defense}, {attack}")
    return tables


def _finished(request: Request, command: str) -> DataFrame:
    finished = request.run(command)
    if finished.problems:
        raise BenchError(f"{'; '.join(finished.problems)}. What did finish is in {request.out}")
    if finished.shortfalls:
        raise BenchError(f"{'; '.join(finished.shortfalls)}. The report is in {request.out}")
    return finished.table
