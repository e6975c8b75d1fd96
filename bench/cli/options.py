"""Options that several commands share."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

RunDir = Annotated[Path, Argument(metavar="DIR", help="The folder of a run.")]
Plugins = Annotated[list[Path] | None, Option("--plugin", metavar="FILE", help="A plugin file. Repeatable.")]
Baseline = Annotated[str | None, Option(metavar="ROW", help="The row that others are tested against.")]


def option(kind: Any, metavar: str | None, help: str, *flags: str) -> Any:
    return Annotated[kind | None, Option(*flags, metavar=metavar, help=help)]


FINDING_A_ROW = {
    "dataset": option(str, "NAME", "The dataset, if the run has several."),
    "seed": option(int, "N", "The seed. Default: the first."),
}
RUNNING = {
    "out": option(Path, "DIR", "Where to write. Default: under runs/."),
    "data_dir": option(Path, "DIR", "Read built-in datasets from here, not the Hub."),
    "encoding": option(str, "NAME", "Of text files that are not UTF-8, as in cp1252."),
    "synonyms": option(str, "FILE", "Word vectors as text, or a JSON neighbour table."),
    "plugins": Plugins,
    "attacks": option(str, "A,B", "The attacks to run."),
    "examples": option(int, "N", "How many examples to attack."),
    "protocol": option(str, "NAME", "standard or literature."),
    "evade": option(str, "LABEL", "Attack only this class, and report recall."),
    "target": option(str, "LABEL", "Count an attack only if it reaches this class."),
    "threshold": option(float, "T", "The score from which that class is given."),
    "false_positive_rate": option(float, "R", "Set that threshold on the rows of other classes."),
    "head": option(str, "NAME", "One output of a multi-label model."),
    "label_map": option(str, "DATA=MODEL,...", "The model's class for each label."),
    "fail_under": option(float, "PERCENT", "Exit with 3 if a figure under attack is lower."),
    "fail_on_regression": option(
        bool, None, "Exit with 3 if a row is worse than the first.", "--fail-on-regression"
    ),
    "meaning_check": option(bool, None, "Have an NLI model check the successes.", "--meaning-check"),
    "lm": option(str, "MODEL", "A causal language model for GBDA.", "--lm"),
    "lm_corpus": option(str, "FILE", "Texts, one to a line, to build that model from."),
    "settings": option(list[str], "NAME.KEY=VALUE", "Change a setting. Repeatable.", "--set"),
    "dry_run": option(bool, None, "List the jobs, downloads and storage, and stop.", "--dry-run"),
    "address": option(str, "HOST:PORT", "Join this Ray cluster."),
    "workers": option(int, "N", "Jobs at once. 0 runs in this process, without Ray."),
    "threads": option(int, "N", "CPU threads for each job."),
    "gpus": option(int, "N", "GPUs to use. Default: all."),
    "workers_per_gpu": option(int, "N", "Jobs that share a GPU. Default: by its memory."),
    "timeout": option(float, "SECONDS", "Fail a job silent for this long. Default: 1800."),
}


def taking(**options: Any) -> Callable[[Any], Any]:
    """Gives a command these options in place of its `**given`. One that is left out is None."""

    def add(command: Any) -> Any:
        *own, _ = signature(command, eval_str=True).parameters.values()
        for name, kind in options.items():
            own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind))
        command.__signature__ = Signature(own)
        return command

    return add
