"""`bench run` and `bench attack`."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from ..errors import BenchError
from ..printing import print_lines, printable
from . import options as opt

if TYPE_CHECKING:
    from ..request import Request

EXAMPLES_SHOWN = 5
LM = Annotated[str | None, Option("--lm", metavar="MODEL", help="A causal language model for GBDA.")]
LMCorpus = Annotated[
    str | None, Option(metavar="FILE", help="Texts, one to a line, to build that model from.")
]


def run(
    grid: Annotated[
        str, Option(metavar="NAME|FILE", help="A built-in grid (see `bench list`) or a TOML file.")
    ],
    out: opt.Out = None,
    data_dir: opt.DataDir = None,
    encoding: opt.Encoding = None,
    synonyms: opt.Synonyms = None,
    plugins: opt.Plugins = None,
    defenses: Annotated[str | None, Option(metavar="A,B", help="The defenses to train.")] = None,
    attacks: opt.Attacks = None,
    datasets: Annotated[str | None, Option(metavar="A,B", help="Built-in names, files or Hub ids.")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME|DIR", help="The pretrained model to train from.")
    ] = None,
    examples: opt.Examples = None,
    protocol: opt.ProtocolName = None,
    seeds: Annotated[str | None, Option(metavar="A,B", help="Training seeds.")] = None,
    split: Annotated[str | None, Option(metavar="test|dev", help="dev is for choosing settings.")] = None,
    baseline: opt.Baseline = None,
    meaning_check: opt.MeaningCheck = None,
    lm: LM = None,
    lm_corpus: LMCorpus = None,
    settings: opt.Assignments = None,
    dry_run: opt.DryRun = False,
    address: opt.Address = None,
    workers: opt.Workers = None,
    threads: opt.Threads = None,
    gpus: opt.Gpus = None,
    workers_per_gpu: opt.WorkersPerGpu = None,
    timeout: opt.Timeout = None,
) -> None:
    """Train a grid's defenses, attack them and write the leaderboard."""
    given = _parsed(locals(), but=("grid", "dry_run"))
    from ..request import Request

    _carry_out(Request.for_grid(grid, given), dry_run, 0)


def attack(
    model: Annotated[str, Option(metavar="NAME|DIR", help="A trained Hugging Face classifier.")],
    data: Annotated[str, Option(metavar="NAME|FILE", help="A built-in dataset, a file or a Hub id.")],
    attacks: opt.Attacks = None,
    text_column: Annotated[list[str] | None, Option(metavar="C", help="Give it twice for pairs.")] = None,
    label_column: Annotated[str | None, Option(metavar="C", help="Default: label.")] = None,
    label_map: Annotated[
        str | None, Option(metavar="DATA=MODEL,...", help="The model's class for each label.")
    ] = None,
    max_length: Annotated[
        int | None, Option(metavar="N", help="Tokens that the model reads. Default: up to 512.")
    ] = None,
    out: opt.Out = None,
    data_dir: opt.DataDir = None,
    encoding: opt.Encoding = None,
    synonyms: opt.Synonyms = None,
    plugins: opt.Plugins = None,
    examples: opt.Examples = None,
    protocol: opt.ProtocolName = None,
    meaning_check: opt.MeaningCheck = None,
    lm: LM = None,
    lm_corpus: LMCorpus = None,
    settings: opt.Assignments = None,
    dry_run: opt.DryRun = False,
    address: opt.Address = None,
    workers: opt.Workers = None,
    threads: opt.Threads = None,
    gpus: opt.Gpus = None,
    workers_per_gpu: opt.WorkersPerGpu = None,
    timeout: opt.Timeout = None,
) -> None:
    """Attack an existing checkpoint, and show how easily it breaks."""
    given = _parsed(
        locals(), but=("model", "data", "text_column", "label_column", "label_map", "max_length", "dry_run")
    )
    from ..request import Request

    pairs = [pair.rpartition("=") for pair in _listed(label_map or "")]
    if not all(equals for _, equals, _ in pairs):
        raise BenchError(
            f"--label-map takes DATA=MODEL pairs, as in negative=0,positive=1, not {label_map!r}"
        )
    mapping = {ours: theirs for ours, _, theirs in pairs}
    request = Request.for_model(model, data, text_column, label_column, mapping, max_length, given)
    _carry_out(request, dry_run, EXAMPLES_SHOWN)


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _parsed(arguments: dict[str, Any], but: tuple[str, ...]) -> dict[str, Any]:
    from ..grid.overrides import parse_assignments

    given = {name: value for name, value in arguments.items() if name not in but and value is not None}
    lists = {
        name: _listed(given[name]) for name in ("defenses", "attacks", "datasets", "seeds") if name in given
    }
    return given | lists | {"settings": parse_assignments(given.get("settings", []))}


def _carry_out(request: Request, dry_run: bool, examples_shown: int) -> None:
    from ..render.terminal import print_examples, print_leaderboard

    if dry_run:
        print_lines(request.describe())
        return
    finished = request.run(shlex.join(["bench", *sys.argv[1:]]))
    print_leaderboard(finished.results)
    if examples_shown:
        print_examples(finished.results, examples_shown)
    written = f"Wrote {request.out / 'leaderboard.md'}. Examples are in report.html beside it."
    print(
        printable(f"{written} For all of them: bench export {shlex.quote(str(request.out))}"), file=sys.stderr
    )
    for problem in finished.problems:
        print(f"error: {printable(problem)}", file=sys.stderr)
    if finished.problems:
        raise Exit(1)
