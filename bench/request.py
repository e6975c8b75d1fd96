"""What a command or a Python call asks for, turned into a grid and a run."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from .errors import BenchError, unknown_name
from .execution.estimate import describe_time
from .execution.placement import Placement
from .execution.run import run_grid
from .grid.configured import resource_of
from .grid.grid import Grid
from .grid.overrides import assign, choose
from .grid.published import grid_behind
from .grid.reading import overlaid, read_grid
from .grid.schema import GridFile, Toml
from .metrics.choosing import best_row
from .metrics.comparable import require_comparable
from .metrics.gate import PassMark
from .metrics.ranking import grouped, make_boards
from .planning.describe import describe_run
from .planning.dry_run import describe_dry_run, describe_traffic
from .planning.given import ANSWERS
from .planning.plan import Plan
from .printing import say
from .records.loaded import Results, read_run
from .records.shards import Precision
from .registry.plugin import setting
from .registry.registry import load_file
from .registry.validation import validated
from .reporting.results import load_results
from .reporting.write import write_report
from .resources.finder import Finder
from .threat.withheld import WITHHELD
from .victims.endpoint import Endpoint
from .victims.kinds import named_victims

OWN_MODELS: Toml = {
    "attacks": ["auto-synonym", "auto-typo", "textfooler", "textbugger", "bert-attack", "disguise"],
    "label_attacks": ["texthacker"],
    "examples": 200,
    "shard_size": 25,
}
MAX_TOKENS = 512


@dataclass(frozen=True, kw_only=True)
class Options:
    """Changes to a grid, and where to find and put things. None keeps the grid's own choice."""

    out: Path | None = None
    against: Path | None = None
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
    choose_on_dev: bool | None = None
    baseline: str | None = None
    meaning_check: bool | None = None
    encoding: str | None = None
    evade: str | int | None = None
    target: str | int | None = None
    threshold: float | None = None
    false_positive_rate: float | None = None
    head: str | int | None = None
    prompt: str | Path | None = None
    label_map: dict[Any, Any] | None = None
    fail_under: float | None = setting(None, ge=0, le=100)
    fail_on_regression: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)  # "NAME.KEY": value


class Run(NamedTuple):
    plan: Plan
    results: Results
    table: pd.DataFrame
    problems: list[str]  # empty if every cell finished without an error
    shortfalls: list[str]  # why it fails `fail_under` or `fail_on_regression`


class Request:
    def __init__(self, name: str, table: dict[str, Any], given: Mapping[str, Any]) -> None:
        given = _without_none(given)
        self.placement = validated(Placement, _take(given, vars(Placement())), "run")
        resources = _take(given, [key for key in given if key not in vars(Options()) and resource_of(key)])
        options = validated(Options, given, "run")
        self.data_dir = options.data_dir
        for path in options.plugins:
            load_file(path)
        self.out, self.against = options.out or Path("runs") / name, options.against
        self._table = load_results([self.against.expanduser()]) if self.against else None
        if self.against and self._table:
            table = grid_behind(self._table, table, options.datasets)
            options = dataclasses.replace(options, datasets=None)
            if not (table["defenses"] or options.defenses or "grid.defenses" in options.settings):
                raise BenchError("name the rows to add with --defenses")
        self.grid = Grid(name, _changed(overlaid(table, {"resources": resources}), options))
        if 0 < (options.fail_under or 0) < 1:
            raise BenchError("--fail-under takes a percentage, such as 90, and not a share under 1")
        self.gate = PassMark(options.fail_under, options.fail_on_regression)
        if any(row.source and row.source.stays_here for row in self.grid.all_rows):
            self.placement = dataclasses.replace(self.placement, workers=0)
        rows = {row.name for row in self.grid.all_rows}
        rows |= {row.defense for row in self._table.rows} if self._table else set()
        rows |= {row.family[1] for row in self.grid.all_rows if row.family and self.grid.file.choose_on_dev}
        if options.baseline and options.baseline not in rows:
            raise unknown_name("baseline", options.baseline, rows)
        if options.fail_on_regression and not (len(rows) > 1 and self.grid.file.baseline in rows):
            raise BenchError(
                "--fail-on-regression compares with a baseline: give --model twice, the old one first"
            )

    @classmethod
    def for_grid(cls, grid: str | Path | None, given: Mapping[str, Any]) -> Request:
        if grid is None and given.get("against") is None:
            raise BenchError("name a grid with --grid, or a table to add rows to with --against")
        table = {} if grid is None else read_grid(str(grid))
        if (against := given.get("against")) is None:
            return cls(Path(str(grid)).stem, table, given)
        folder = Path(against).expanduser().resolve()
        folder = folder.parent if folder.is_file() else folder
        request = cls(f"against-{folder.name}", table, given)
        if request.out.expanduser().resolve() == folder:
            raise BenchError("--out would write over the table that --against names: choose another folder")
        return request

    @classmethod
    def for_model(cls, model: Any, data: str | Path, given: Mapping[str, Any]) -> Request:
        """A grid with a row for each victim, and one more for each defense in front of it."""
        given, rows = _without_none(given), list[Toml]()
        defenses = given.pop("defenses", ())
        for name, victim in named_victims(model):
            rows.append({"name": name, "function": victim})
            rows += [{"name": f"{name} + {each}", "function": victim, "plugin": each} for each in defenses]
        # Cutting texts shorter than the model would in use would measure another classifier.
        dataset = {"source": str(data), "max_length": MAX_TOKENS}
        dataset |= _take(given, ["text_columns", "label_column", "max_length"])
        table = OWN_MODELS | {"datasets": [dataset], "defenses": rows, "baseline": rows[0]["name"]}
        return cls(re.sub(r"[^\w.-]+", "_", f"attack-{rows[0]['name']}-{Path(data).stem}"), table, given)

    def describe(self) -> Iterator[str]:
        plan = Plan(self.grid, Finder(self.out, self.data_dir, dry_run=True), Precision())
        yield from describe_dry_run(plan)
        yield describe_time(plan, self.placement)
        if self.grid.file.choose_on_dev:
            yield "Each sweep would run on dev first, and only its best row would go on to the test split."
        if self._table:
            unknown = "Whether it will merge is known once those downloads are at hand."
            yield unknown if plan.finder.downloads else self._promise(plan)

    def run(self, command: str) -> Run:
        out = self.out.expanduser()
        if self.gate.is_set:  # a probe can miss a change, and a gate must not pass on old results
            for probe in out.glob(f"data/{ANSWERS}"):
                probe.unlink()
        if any(isinstance(row.source, Endpoint) for row in self.grid.all_rows):
            for line in describe_traffic(
                Plan(self.grid, Finder(out, self.data_dir, dry_run=True), Precision())
            ):
                say(line)
        if self.grid.file.choose_on_dev:
            self._choose_on_dev(command)
        check = (lambda plan: say(self._promise(plan))) if self._table else lambda _: None
        with run_grid(self.grid, self.out, self.data_dir, self.placement, command, check) as plan:
            results = load_results([self.against.expanduser(), out] if self.against else [out])
            results.baseline = self.grid.file.baseline
            return Run(
                plan, results, write_report(results, out), plan.problems, self.gate.shortfalls(results)
            )

    def _promise(self, plan: Plan) -> str:
        """That the plan's rows will merge with the table. Raises if they will not."""
        assert self._table
        planned, known = read_run(self.out, describe_run(plan, "", "")), {row.key for row in self._table.rows}
        if taken := [row for row in planned.rows if row.key in known]:
            raise BenchError(
                f"{self.against} already has {taken[0].defense} with seed {taken[0].seed}: leave it out of "
                "--defenses, or give your row another name or seed"
            )
        require_comparable(self._table, planned, f"this run would not merge with {self.against}")
        return f"The result will merge with {self.against}."

    def _choose_on_dev(self, command: str) -> None:
        """Leaves one row of each sweep in the grid. Its model is stored, so the test run trains no more."""
        grid, out = self.grid, self.out.expanduser() / "dev"
        if grid.file.split == "dev" or not any(map(grid.sweeps, grid.rows)):
            raise BenchError(
                "choosing on dev needs a sweep, as in --set subspace.rank=[1,4], and the test split"
            )
        if self._table:
            self._promise(Plan(grid, Finder(self.out.expanduser(), self.data_dir), Precision()))
        trial = Grid(grid.name, grid.table | {"split": "dev", "transfer": False, "meaning_check": False})
        trial.attacks = {
            name: each for name, each in trial.attacks.items() if WITHHELD not in each.threat
        } or trial.attacks
        for rows in trial.rows.values():
            rows[:] = [row for row in rows if row.family or row.name == grid.file.baseline]
        with run_grid(trial, out, self.data_dir, self.placement, command) as plan:
            write_report(results := load_results([out]), out)
        if plan.problems:
            raise BenchError(f"the sweep on dev did not finish: {'; '.join(plan.problems)}")
        for dataset, boards in grouped(make_boards(results), "dataset").items():
            for sweep in grid.sweeps(dataset):
                grid.keep_only(dataset, sweep, best := best_row(boards, [row.name for row in sweep]))
                say(f"{dataset}: {best} did best on dev. See {out / 'leaderboard.md'}")


def _without_none(given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in given.items() if value is not None}


def _take(given: dict[str, Any], keys: Iterable[str]) -> Toml:
    return {key: _plain(given.pop(key)) for key in keys if key in given}


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _changed(table: Toml, options: Options) -> Toml:
    given = _without_none(vars(options))
    for key, names in _take(given, ["datasets", "defenses", "attacks"]).items():
        table = choose(table, key, names) | ({"label_attacks": []} if key == "attacks" else {})
    if options.label_map:
        given["label_map"] = {str(ours): theirs for ours, theirs in options.label_map.items()}
    keys = _take(given, [field.name for field in dataclasses.fields(GridFile) if field.name != "settings"])
    return assign(table, {f"grid.{key}": value for key, value in keys.items()} | dict(options.settings))
