"""What a command or a Python call asks for, turned into a grid and a run."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .errors import unknown_name
from .execution.placement import Placement
from .grid import changes
from .grid.files import merged, read_grid
from .grid.grid import Grid
from .grid.validation import validated
from .plugins.registry import load_file
from .runner import Run, describe_plan, run_grid

BLACK_BOX_ATTACKS = ["textfooler", "textbugger", "bert-attack"]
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
    synonyms: str | Path | None = None
    lm: str | Path | None = None
    lm_corpus: str | Path | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # "NAME.KEY": value


class Request:
    def __init__(self, name: str, table: dict[str, Any], given: Mapping[str, Any]) -> None:
        placing = {field.name for field in dataclasses.fields(Placement)}
        given = {key: value for key, value in given.items() if value is not None}
        self.placement = validated(Placement, {key: given[key] for key in given.keys() & placing}, "run")
        self.options = options = validated(
            Options, {key: given[key] for key in given.keys() - placing}, "run"
        )
        for path in options.plugins:
            load_file(path)
        self.grid = Grid(name, _changed(table, options))
        self.out = options.out or Path("runs") / name
        if options.baseline and options.baseline not in (rows := {row.name for row in self.grid.all_rows}):
            raise unknown_name("baseline", options.baseline, rows)

    @classmethod
    def for_grid(cls, grid: str | Path, given: Mapping[str, Any]) -> Request:
        return cls(Path(grid).stem, read_grid(str(grid)), given)

    @classmethod
    def for_model(
        cls,
        model: str | Path | Callable[..., Any],
        data: str | Path,
        text_columns: Sequence[str] | None,
        label_column: str | None,
        label_map: Mapping[Any, Any],
        max_length: int | None,
        given: Mapping[str, Any],
    ) -> Request:
        """A grid with one row."""
        if callable(model):
            row: dict[str, Any] = {"name": getattr(model, "__name__", "function"), "function": model}
            given = {**given, "workers": 0}  # a function may hold anything, so it stays in this process
        else:
            row = {"name": Path(model).resolve().name, "checkpoint": str(model)}
        dataset: dict[str, Any] = {
            "source": str(data),
            "text_columns": text_columns,
            "label_column": label_column,
        }
        # Cutting texts shorter than the model would in use would measure another classifier.
        dataset["max_length"] = MAX_TOKENS if max_length is None else max_length
        table = {
            "datasets": [{key: value for key, value in dataset.items() if value is not None}],
            "defenses": [row | {"label_map": {str(ours): theirs for ours, theirs in label_map.items()}}],
            "attacks": BLACK_BOX_ATTACKS,
            "baseline": row["name"],
            "examples": 200,
            "shard_size": 25,
        }
        return cls(re.sub(r"[^\w.-]+", "_", f"attack-{row['name']}-{Path(data).stem}"), table, given)

    def describe(self) -> Iterator[str]:
        return describe_plan(self.grid, self.out, self.options.data_dir)

    def run(self, command: str) -> Run:
        return run_grid(self.grid, self.out, self.options.data_dir, self.placement, command)


def _changed(table: dict[str, Any], options: Options) -> dict[str, Any]:
    def given(*names: str) -> dict[str, Any]:
        values = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
        return {name: str(value) if isinstance(value, Path) else value for name, value in values.items()}

    for key, names in given("datasets", "defenses", "attacks").items():
        table = changes.choose(table, key, names)
    table |= given("model", "examples", "protocol", "seeds", "split", "baseline", "meaning_check")
    return changes.assign(
        merged(table, {"resources": given("synonyms", "lm", "lm_corpus")}), options.settings
    )
