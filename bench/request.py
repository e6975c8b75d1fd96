"""What a command or a Python call asks for, turned into a grid and a run."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from .errors import unknown_name
from .execution.estimate import describe_time
from .execution.placement import Placement
from .execution.run import run_grid
from .grid.grid import Grid, resource_of
from .grid.overrides import assign, choose
from .grid.reading import overlaid, read_grid
from .grid.schema import GridFile, Toml
from .planning.dry_run import describe_dry_run
from .planning.plan import Plan
from .records.loaded import Results
from .records.shards import Precision
from .registry.registry import load_file
from .registry.validation import validated
from .reporting.results import load_results
from .reporting.write import write_report
from .resources.finder import Finder

ONE_ROW: Toml = {
    "attacks": ["auto-synonym", "auto-typo", "textfooler", "textbugger", "bert-attack"],
    "examples": 200,
    "shard_size": 25,
}
MAX_TOKENS = 512


@dataclass(frozen=True, kw_only=True)
class Options:
    """Changes to a grid, and where to find and put things. None keeps the grid's own choice."""

    out: Path | None = None
    data_dir: Path | None = None
    plugins: Sequence[Path] = ()
    defenses: Sequence[str] | None = None
    attacks: Sequence[str] | None = None
    datasets: Sequence[str] | None = None
    model: str | Path | None = None
    examples: int | None = None
    protocol: str | None = None
    seeds: Sequence[int] | None = None
    split: str | None = None
    baseline: str | None = None
    meaning_check: bool | None = None
    encoding: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # "NAME.KEY": value


class Run(NamedTuple):
    plan: Plan
    results: Results
    table: pd.DataFrame
    problems: list[str]  # empty if every cell finished without an error


class Request:
    def __init__(self, name: str, table: dict[str, Any], given: Mapping[str, Any]) -> None:
        given = _without_none(given)
        self.placement = validated(Placement, _take(given, vars(Placement())), "run")
        resources = _take(given, [key for key in given if key not in vars(Options()) and resource_of(key)])
        options = validated(Options, given, "run")
        self.data_dir = options.data_dir
        for path in options.plugins:
            load_file(path)
        self.grid = Grid(name, _changed(overlaid(table, {"resources": resources}), options))
        self.out = options.out or Path("runs") / name
        if options.baseline and options.baseline not in (rows := {row.name for row in self.grid.all_rows}):
            raise unknown_name("baseline", options.baseline, rows)

    @classmethod
    def for_grid(cls, grid: str | Path, given: Mapping[str, Any]) -> Request:
        return cls(Path(grid).stem, read_grid(str(grid)), given)

    @classmethod
    def for_model(cls, model: Any, data: str | Path, given: Mapping[str, Any]) -> Request:
        """A grid with one row: a checkpoint or a function."""
        given = _without_none(given)
        if callable(model):
            row: dict[str, Any] = {"name": getattr(model, "__name__", "function"), "function": model}
            given["workers"] = 0  # a function may hold anything, so it stays in this process
        else:
            row = {"name": Path(model).resolve().name, "checkpoint": str(model)}
        row["label_map"] = {str(ours): theirs for ours, theirs in given.pop("label_map", {}).items()}
        # Cutting texts shorter than the model would in use would measure another classifier.
        dataset = {"source": str(data), "max_length": MAX_TOKENS}
        dataset |= _take(given, ["text_columns", "label_column", "max_length"])
        table = ONE_ROW | {"datasets": [dataset], "defenses": [row], "baseline": row["name"]}
        return cls(re.sub(r"[^\w.-]+", "_", f"attack-{row['name']}-{Path(data).stem}"), table, given)

    def describe(self) -> Iterator[str]:
        plan = Plan(self.grid, Finder(self.out, self.data_dir, dry_run=True), Precision())
        yield from describe_dry_run(plan)
        yield describe_time(plan, self.placement)

    def run(self, command: str) -> Run:
        with run_grid(self.grid, self.out, self.data_dir, self.placement, command) as plan:
            results = load_results([self.out.expanduser()])
            return Run(plan, results, write_report(results, self.out.expanduser()), plan.problems)


def _without_none(given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in given.items() if value is not None}


def _take(given: dict[str, Any], keys: Iterable[str]) -> Toml:
    return {key: _plain(given.pop(key)) for key in keys if key in given}


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _changed(table: Toml, options: Options) -> Toml:
    given = _without_none(vars(options))
    for key, names in _take(given, ["datasets", "defenses", "attacks"]).items():
        table = choose(table, key, names)
    table |= _take(given, [field.name for field in dataclasses.fields(GridFile) if field.name != "settings"])
    return assign(table, options.settings)
