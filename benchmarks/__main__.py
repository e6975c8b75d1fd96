"""The benchmark command. See docs/speed.md."""

import argparse
from pathlib import Path
from typing import Any

import torch
from tabulate import tabulate

from bench.data.catalog import dataset_spec
from bench.data.load import load_dataset
from bench.jobs.hardware import probe
from bench.jobs.workspace import Workspace, tune_process
from bench.models.finding import find_model

PARTS = ("attacks", "gpu", "gbda", "training", "scheduling", "limits")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("part", choices=PARTS, nargs="?", default="attacks", help="what to measure")
    add(
        "--model",
        default="distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        help="the victim, or the base to train",
    )
    add("--dataset", default="sst2", help="a built-in name or a file")
    add("--attacks", default="textfooler", help="any of textfooler,textbugger,bert-attack")
    add("--examples", type=int, default=200, help="to attack, or to train on")
    add("--as-shipped", type=int, default=0, metavar="N", help="also run unmodified TextAttack on N examples")
    add("--differences", action="store_true", help="print each example on which the two sides differ")
    add("--data-dir", type=Path, help="as for bench run")
    add("--synonyms", default="counter-fitted", help="as for bench run")
    add("--encoder", default="sentence-transformers/all-MiniLM-L6-v2", help="the sentence encoder")
    add("--masked-lm", default="google-bert/bert-base-uncased", help="for bert-attack")
    add("--threads", type=int, default=torch.get_num_threads(), help="for each side")
    add("--steps", type=int, default=100, help="of GBDA")
    add("--run", type=Path, help="for limits: a run under literature, with --meaning-check")
    add("--seconds", type=float, default=300, help="the length of the scheduling run")
    return parser.parse_args()


def attack_rows(options: argparse.Namespace, device: str) -> list[dict[str, Any]]:
    from bench.plugins.attack import ATTACKS

    from . import attacks, gpu, sides

    spec = dataset_spec(options.dataset)
    examples = load_dataset(spec, data_dir=options.data_dir, for_training=False).test[: options.examples]
    rows = []
    for name in options.attacks.split(","):
        supplies = sides.find_supplies(ATTACKS.get(name)().prepare()[0], vars(options), options.data_dir)
        work = sides.Work(
            name,
            find_model(options.model).path,
            examples,
            supplies,
            spec.text_columns,
            spec.max_length,
            device,
        )
        if options.part == "gpu":
            measured = gpu.compare(work)
        else:
            measured = attacks.compare(work, options.threads, options.as_shipped, options.differences)
        rows += [{"attack": name} | row for row in measured]
    return rows


def main() -> None:
    options, device = parse(), Workspace().device
    tune_process(options.threads)
    if options.part == "scheduling":
        from .scheduling import measure

        rows = measure(options.seconds)
    elif options.part == "limits":
        from .limits import calibrate

        rows = calibrate(options.run)
    elif options.part == "gbda":
        from . import gbda

        rows = gbda.compare(
            options.model,
            options.dataset,
            options.data_dir,
            options.examples,
            options.steps,
            Path("runs/benchmark"),
        )
    elif options.part == "training":
        from . import training

        data = load_dataset(dataset_spec(options.dataset), data_dir=options.data_dir, for_training=True)
        rows = training.compare(
            find_model(options.model).path, data.labels, data.train[: options.examples], device
        )
    else:
        rows = attack_rows(options, device)
    print(f"\n{probe().name}, threads: {options.threads}\n")
    print(tabulate(rows, headers="keys", tablefmt="github"))


if __name__ == "__main__":
    main()
