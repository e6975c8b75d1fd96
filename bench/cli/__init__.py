"""The `bench` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import io
import os
import sys
from typing import Annotated

import typer

from ..errors import BenchError, os_problem
from ..printing import say
from . import plugins, results, running

app = typer.Typer(
    help="Benchmark text classifiers and their defenses under attack.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in running.run, running.attack, results.export, results.report, results.verify, results.spectrum:
    app.command()(command)
app.command()(results.save)
app.command()(results.cache)
app.command("list")(plugins.list_all)
app.command()(plugins.new)
app.command()(plugins.check)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"bench {version('robust-text-bench')}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    pass


def main() -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            app(prog_name="bench")
        finally:
            sys.stdout.flush()
    except BenchError as error:
        _fail(str(error))
    except OSError as error:
        # What is still buffered would fail once more as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # as in `bench export DIR | head`
            _fail(f"cannot use {error.filename or 'the output'}: {os_problem(error)}")


def _fail(message: str) -> None:
    say(f"error: {message}")
    sys.exit(2)
