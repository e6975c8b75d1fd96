"""The `bench` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import os
import sys

import typer

from ..errors import BenchError
from ..reporting.escape import printable
from . import plugins, results, running

app = typer.Typer(
    help="Benchmark text classifiers and their defenses under attack.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(running.run)
app.command()(running.attack)
app.command()(results.export)
app.command()(results.report)
app.command()(results.verify)
app.command()(results.spectrum)
app.command()(results.save)
app.command("list")(plugins.list_all)
app.command()(plugins.new)
app.command()(plugins.check)


def main() -> None:
    try:
        app(prog_name="bench")
    except BenchError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:  # as in `bench export DIR | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
