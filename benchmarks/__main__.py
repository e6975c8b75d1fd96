"""The benchmark command. See docs/speed.md."""

import argparse
from pathlib import Path
from typing import Any

import torch

from bench.data.catalog import dataset_spec
from bench.jobs.hardware import probe
from bench.jobs.workspace import Workspace, tune_process
from bench.models.finding import find_model
from bench.threat.protocol import PROTOCOLS

EXACT_PARTS = ("strength", "proving", "reach", "ceiling")
PARTS = ("attacks", *EXACT_PARTS, "gate", "gbda", "training", "scheduling", "gpu-check")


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
    add("--attacks", default="textfooler", help="any of textfooler,textbugger,bert-attack,auto-synonym")
    add("--protocol", default="standard", choices=PROTOCOLS, help="of our side")
    add("--examples", type=int, default=200, help="to attack, or to train on")
    add("--as-shipped", type=int, default=0, metavar="N", help="also run unmodified TextAttack on N examples")
    add("--differences", action="store_true", help="print each example on which the two sides differ")
    add("--data-dir", type=Path, help="as for bench run")
    add("--synonyms", help="as for bench run")
    add("--encoder", help="the sentence encoder")
    add("--masked-lm", default="google-bert/bert-base-uncased", help="for bert-attack")
    add("--threads", type=int, default=torch.get_num_threads(), help="for each side")
    add("--steps", type=int, default=100, help="of GBDA")
    add("--pairs", type=Path, help="for gate: edits that people judged, as .jsonl.gz")
    add("--out", type=Path, default=Path("gpu-check.json"), help="for gpu-check")
    add("--seconds", type=float, default=300, help="the length of the scheduling run")
    return parser.parse_args()


def work_for(name: str, options: argparse.Namespace, device: str) -> Any:
    from bench.data.load import load_dataset
    from bench.plugins.attack import ATTACKS
    from bench.threat.model import THREATS

    from . import sides

    spec, attack, protocol = dataset_spec(options.dataset), ATTACKS.get(name)(), PROTOCOLS[options.protocol]
    threat = THREATS.get(attack.threat)()
    needs = [*attack.prepare()[0], *(threat.prepare(protocol) if protocol.applies(attack.threat) else ())]
    return sides.Work(
        name,
        find_model(options.model).path,
        load_dataset(spec, data_dir=options.data_dir, for_training=False).test[: options.examples],
        sides.find_supplies(needs, vars(options), options.data_dir),
        spec.text_columns,
        spec.max_length,
        device,
        # The race with a beam search ends with the beam.
        {"exact_edits": 1} if name == "auto-synonym" else {},
        options.protocol,
        probe().precision("auto", protocol.score),
    )


def main() -> None:
    options = parse()
    tune_process(options.threads)
    if options.part == "gpu-check":
        from .gpu_check import check

        raise SystemExit(check(options.out, vars(options)))
    from tabulate import tabulate

    from bench.data.load import load_dataset

    device = Workspace().device
    if options.part == "scheduling":
        from .scheduling import measure

        rows = measure(options.seconds)
    elif options.part == "gate":
        from .gate import calibrate
        from .sides import arena_of

        resources = arena_of(work_for("textfooler", options, device)).resources
        rows = calibrate(options.pairs, resources, [0.2, 0.4, 0.6])
    elif options.part in EXACT_PARTS:
        from . import exact

        rows = getattr(exact, options.part)(work_for("textfooler", options, device))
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
        from .attacks import compare

        rows = [
            {"attack": name} | row
            for name in options.attacks.split(",")
            for row in compare(
                work_for(name, options, device), options.threads, options.as_shipped, options.differences
            )
        ]
    print(f"\n{probe().name}, threads: {options.threads}\n")
    print(tabulate(rows, headers="keys", tablefmt="github"))


if __name__ == "__main__":
    main()
