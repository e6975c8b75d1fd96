"""The commands that read a finished run."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from .. import api
from ..printing import print_lines, say
from . import options as opt

RowName = Annotated[str, Option(metavar="ROW", help="The row's name in the table.")]
Fresh = Annotated[int, Option(metavar="N", min=0, help="Examples to attack afresh at each dimension.")]
NewFolder = Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")]


def export(run_dir: opt.RunDir, format: Annotated[Literal["jsonl", "csv"], Option()] = "jsonl") -> None:
    """Print one record for each attacked example."""
    from ..render.data_files import export_records

    export_records(run_dir, sys.stdout, format)


def report(
    sources: Annotated[list[Path], Argument(metavar="DIR...", help="Runs, or published summary.json files.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to write. Default: the first run.")] = None,
    baseline: opt.Baseline = None,
) -> None:
    """Rebuild the tables and figures from the records, merging comparable runs."""
    from ..render.terminal import print_leaderboard

    print_leaderboard(api.rebuild_report(sources, out, baseline)[0], baseline)


def verify(run_dir: opt.RunDir, plugins: opt.Plugins = None) -> None:
    """Replay every stored success against the stored model, and check the proofs."""
    cells = api.verify(run_dir, plugins=plugins or ())
    cells_by_problem: dict[tuple[str, str], list[str]] = {}
    for cell in cells.itertuples():
        for problem in cell.problems:
            row = f"{cell.dataset}, {cell.defense}, seed {cell.seed}"
            cells_by_problem.setdefault((row, problem), []).append(cell.attack)
    problems = [f"{row}, {', '.join(attacks)}: {why}" for (row, why), attacks in cells_by_problem.items()]
    replayed, reproved = cells["replayed"].sum(), cells["reproved"].sum()
    print_lines([*problems, f"Found {len(problems)} problems, and replayed {replayed} successes."])
    if reproved:
        print_lines([f"Checked each proof against every attack's texts, and made {reproved} of them again."])
    if problems:
        raise Exit(1)


@opt.taking(
    attack=opt.option(str, "NAME", "Default: the run's first free rewriting attack."), **opt.FINDING_A_ROW
)
def spectrum(
    run_dir: opt.RunDir,
    defense: RowName = "finetune",
    fresh: Fresh = 50,
    plugins: opt.Plugins = None,
    **given: Any,
) -> None:
    """Draw the Subspace Defense paper's analysis of clean and adversarial features."""
    api.spectrum(run_dir, defense=defense, fresh=fresh, plugins=plugins or (), **given)
    say(f"Wrote pictures and CSV files to {run_dir / 'spectrum'}")


@opt.taking(**opt.FINDING_A_ROW)
def save(
    run_dir: opt.RunDir, defense: RowName, to: NewFolder, plugins: opt.Plugins = None, **given: Any
) -> None:
    """Write a trained defense as an ordinary Hugging Face checkpoint."""
    trained = api.load_defense(run_dir, defense, plugins=plugins or (), **given)
    trained.save_pretrained(to)
    say(f"Wrote {defense}, seed {trained.seed}, to {to}")


def cache(
    run_dirs: Annotated[list[Path] | None, Argument(metavar="[RUN_DIR]...", help="The runs to keep.")] = None,
    remove: Annotated[bool, Option("--remove-unneeded", help="Delete the models of all other runs.")] = False,
) -> None:
    """Show what runs have stored, and remove the models that no listed run needs."""
    from ..execution.cache import describe_cache

    print_lines(describe_cache(run_dirs or [], remove))
