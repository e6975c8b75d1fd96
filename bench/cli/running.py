"""`bench run` and `bench attack`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from ..errors import BenchError
from ..printing import print_lines, say
from .options import RUNNING, Baseline, option, taking

if TYPE_CHECKING:
    from ..request import Request

EXAMPLES_SHOWN = 5
GridName = Annotated[
    str | None, Option(metavar="NAME|FILE", help="A grid from `bench list`, or a TOML file.")
]


@taking(
    against=option(Path, "DIR", "Add rows to this table, with its set-up."),
    defenses=option(str, "A,B", "The defenses to train."),
    datasets=option(str, "A,B", "Built-in names, files or Hub ids."),
    model=option(str, "NAME|DIR", "The pretrained model to train from."),
    seeds=option(str, "A,B", "Training seeds."),
    split=option(str, "test|dev", "dev is for choosing settings."),
    choose_on_dev=option(bool, None, "Test only the best value of each sweep.", "--choose-on-dev"),
    baseline=Baseline,
    **RUNNING,
)
def run(grid: GridName = None, **given: Any) -> None:
    """Train a grid's defenses, attack them and write the leaderboard."""
    from ..request import Request

    dry_run = given.pop("dry_run")
    _carry_out(Request.for_grid(grid, _parsed(given)), dry_run, 0)


@taking(
    text_columns=option(list[str], "C", "Give it twice for pairs.", "--text-column"),
    label_column=option(str, "C", "Default: label."),
    prompt=option(Path, "FILE", "Ask a language model this, with {text} filled in."),
    defenses=option(list[str], "NAME", "Also attack each model behind this defense.", "--defense"),
    max_length=option(int, "N", "Tokens that the model reads. Default: up to 512."),
    **RUNNING,
)
def attack(
    model: Annotated[
        list[str],
        Option(
            metavar="[NAME=]SOURCE", help="A Hub id, a folder, a URL or FILE.py:OBJECT. Repeat it to compare."
        ),
    ],
    data: Annotated[str, Option(metavar="NAME|FILE", help="A built-in dataset, a file or a Hub id.")],
    **given: Any,
) -> None:
    """Attack an existing model, and show how easily it breaks."""
    from ..request import Request

    dry_run = given.pop("dry_run")
    _carry_out(Request.for_model(model, data, _parsed(given)), dry_run, EXAMPLES_SHOWN)


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _parsed(given: dict[str, Any]) -> dict[str, Any]:
    from ..grid.overrides import parse_assignments

    lists = [
        name for name in ("defenses", "attacks", "datasets", "seeds") if isinstance(given.get(name), str)
    ]
    given |= {name: _listed(given[name]) for name in lists}
    text = given["label_map"] or ""
    pairs = [pair.rpartition("=") for pair in _listed(text)]
    if not all(equals for _, equals, _ in pairs):
        raise BenchError(f"--label-map takes DATA=MODEL pairs, as in negative=0,positive=1, not {text!r}")
    given["label_map"] = {ours: theirs for ours, _, theirs in pairs} or None
    return given | {"settings": parse_assignments(given["settings"] or [])}


def _carry_out(request: Request, dry_run: bool, examples_shown: int) -> None:
    from ..render.terminal import print_examples, print_leaderboard

    if dry_run:
        print_lines(request.describe())
        return
    finished = request.run(shlex.join(["bench", *sys.argv[1:]]))
    print_leaderboard(finished.results)
    if examples_shown:
        print_examples(finished.results, examples_shown)
    say(f"Wrote {request.out / 'leaderboard.md'}. Examples are in report.html beside it.")
    say(f"For all of them: bench export {shlex.quote(str(request.out))}")
    for problem in finished.problems:
        say(f"error: {problem}")
    for shortfall in finished.shortfalls:
        say(f"failed: {shortfall}")
    if finished.problems or finished.shortfalls:
        raise Exit(1 if finished.problems else 3)
    if request.gate.is_set:
        say("passed: no figure falls short")
