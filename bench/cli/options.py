"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunDir = Annotated[Path, Argument(metavar="DIR", help="The folder of a run.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where to write. Default: under runs/.")]
DataDir = Annotated[Path | None, Option(metavar="DIR", help="Read built-in datasets from here, not the Hub.")]
Synonyms = Annotated[
    str | None, Option(metavar="FILE", help="Word vectors as text, or a JSON neighbour table.")
]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE", help="Load a plugin file. Repeatable.")
]
Attacks = Annotated[str | None, Option(metavar="A,B", help="The attacks to run.")]
Examples = Annotated[int | None, Option(metavar="N", help="How many examples to attack.")]
ProtocolName = Annotated[str | None, Option(metavar="NAME", help="standard or literature.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="NAME.KEY=VALUE", help="Change a setting. Repeatable.")
]
Baseline = Annotated[str | None, Option(metavar="ROW", help="The row that others are tested against.")]
MeaningCheck = Annotated[
    bool | None, Option("--meaning-check", help="Have an NLI model check the successes.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Of text files that are not UTF-8, as in cp1252.")
]
DryRun = Annotated[bool, Option("--dry-run", help="List the jobs, downloads and storage, and stop.")]
Address = Annotated[str | None, Option(metavar="HOST:PORT", help="Join this Ray cluster.")]
Workers = Annotated[
    int | None, Option(metavar="N", help="Jobs at once. 0 runs in this process, without Ray.")
]
Threads = Annotated[int | None, Option(metavar="N", help="CPU threads for each job.")]
Gpus = Annotated[int | None, Option(metavar="N", help="GPUs to use. Default: all.")]
WorkersPerGpu = Annotated[
    int | None, Option(metavar="N", help="Jobs that share a GPU. Default: by its memory.")
]
Timeout = Annotated[
    float | None, Option(metavar="SECONDS", help="Fail a job silent for this long. Default: 1800.")
]
DatasetName = Annotated[str | None, Option(metavar="NAME", help="The dataset, if the run has several.")]
Seed = Annotated[int | None, Option(metavar="N", help="The seed. Default: the first.")]
