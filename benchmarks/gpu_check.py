"""Every open question about a GPU, in one command that needs only torch and transformers.

The model is BERT-base with random weights, trained here for a few seconds, so no download is needed.
"""

import dataclasses
import json
import multiprocessing
import re
import string
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from bench.attacks.auto_synonym import AutoSynonym
from bench.attacks.textfooler import TextFooler
from bench.defenses.subspace import Subspace

from bench import store
from bench.assets import Asset
from bench.example import Example
from bench.jobs.hardware import probe
from bench.jobs.workspace import Workspace, tune_process
from bench.models.classifier import Classifier
from bench.plugins.defense import Defense
from bench.records.shards import Precision
from bench.resources.builtin.synonyms import DEMO_THESAURUS
from bench.resources.bundle import Resources, Supply
from bench.resources.resource import RESOURCES, Found
from bench.threat.builtin.synonym import Synonym
from bench.training.loop import MAIN_STAGE, Loop
from bench.training.settings import TrainingSettings

from . import exact, sides, training

LABELS = ("negative", "positive")
SEARCHES = {"auto-synonym": AutoSynonym, "textfooler": TextFooler}


@dataclasses.dataclass(frozen=True)
class Sizes:
    victim: dict[str, int] = dataclasses.field(default_factory=dict)  # changes to BERT-base
    rows: int = 32_768  # that the victim is trained on
    examples: int = 872
    workers: int = 4


def check(out: Path, given: dict[str, Any], sizes: Sizes = Sizes()) -> int:  # noqa: B008
    """Returns the exit status. `given` may name a `data_dir` with SST-2, `synonyms` and an `encoder`."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    start = time.monotonic()
    results: dict[str, Any] = {"hardware": probe().name, "torch": torch.__version__, "failed": []}
    with tempfile.TemporaryDirectory() as scratch:
        for name, measure in _steps(Path(scratch), given, sizes):
            try:
                results[name] = measure()
            except Exception:
                results[name] = traceback.format_exc()
                results["failed"].append(name)
            results["seconds"] = round(time.monotonic() - start)
            store.write_text(out, json.dumps(results, indent=1) + "\n")
            print(f"{name}: {results[name]}", flush=True)
    return int(bool(results["failed"]))


def _steps(folder: Path, given: dict[str, Any], sizes: Sizes) -> Iterator[tuple[str, Callable[[], Any]]]:
    train, test = _examples(given.get("data_dir"), sizes)
    supplies = _write_stand_ins(folder, train + test, given, sizes)
    base, device, precision = folder / "base", Workspace().device, probe().precision("auto", "margin")
    work = sides.Work("", folder / "victim", test, supplies, device=device, protocol="standard")
    work = dataclasses.replace(work, precision=precision, shard_size=250)
    yield "texts", lambda: "SST-2" if given.get("data_dir") else "the demo's, joined in twos"
    yield "victim", lambda: _train_victim(base, work, train)
    yield "against the CPU", lambda: _against_cpu(work)
    yield "graph against eager", lambda: _graph_against_eager(base, train[:320], device)
    for name in SEARCHES:
        yield name, lambda name=name: _searched(work, name)
    yield (
        "training",
        lambda: training.compare(base, LABELS, train[: len(train) // 4], device, plain_share=0.125),
    )
    if sizes.workers:
        yield f"{sizes.workers} workers, queries/s", lambda: _together(work, sizes.workers)


def _examples(data_dir: Path | None, sizes: Sizes) -> tuple[list[Example], list[Example]]:
    if data_dir:
        from bench.data.catalog import DATASETS
        from bench.data.load import load_dataset

        data = load_dataset(DATASETS["sst2"], data_dir, for_training=True)
        return data.train[: sizes.rows], data.test[: sizes.examples]
    rows = list(map(json.loads, DEMO_THESAURUS.with_name("train.jsonl").read_text("utf-8").splitlines()))
    by_label = [[row["text"] for row in rows if row["label"] == label] for label in (0, 1)]
    rng, count = np.random.default_rng(0), sizes.rows + sizes.examples
    made = [Example(at, (" ".join(rng.choice(by_label[at % 2], 2)),), at % 2) for at in range(count)]
    return made[: sizes.rows], made[sizes.rows :]


def _write_stand_ins(
    folder: Path, examples: list[Example], given: dict[str, Any], sizes: Sizes
) -> dict[str, Supply]:
    """Models of the default ones' sizes with random weights, and a dictionary of the words at hand."""
    table = Path(given.get("synonyms") or DEMO_THESAURUS)
    supplies = {"synonyms": _supply("synonyms", table)}
    listed = Resources(supplies).synonyms
    texts = [
        *(each.fields[0] for each in examples),
        *(" ".join([word, *near]) for word, near in listed.items()),
    ]
    words = Counter(re.findall(r"\w+", " ".join(texts).lower()))
    (folder / "dictionary.json").write_text(json.dumps(words))
    if not (source := given.get("encoder")):
        pieces = [*string.printable[:94], *(f"##{each}" for each in string.ascii_lowercase), *words]
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *dict.fromkeys(pieces)]
        (folder / "vocab.txt").write_text("\n".join(tokens[:30_522]), encoding="utf-8")
    tokenizer = transformers.BertTokenizerFast.from_pretrained(source or folder)
    shapes: dict[str, dict[str, Any]] = {
        "base": {},
        "encoder": {"num_hidden_layers": 6, "hidden_size": 384, "intermediate_size": 1536},
        "gate": {"num_hidden_layers": 6, "id2label": {0: "entailment", 1: "other"}},
    }
    for name, shape in shapes.items():
        torch.manual_seed(0)
        model = transformers.BertForSequenceClassification(transformers.BertConfig(**shape | sizes.victim))
        model.classifier.bias.data[0] = 9 * (name == "gate")
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    paths = {
        "dictionary": folder / "dictionary.json",
        "encoder": Path(source or folder / "encoder"),
        "gate": folder / "gate",
    }
    supplies |= {name: _supply(name, path) for name, path in paths.items()}
    if data_dir := given.get("data_dir"):
        supplies |= {name: sides.find_supply(name, {}, data_dir) for name in ("tagger", "dictionary")}
    return supplies


def _supply(name: str, path: Path) -> Supply:
    return Supply(RESOURCES.get(name)(), Found(Asset(name, path, name)))


def _fit(
    model: Classifier, defense: Defense, rows: list[Example], precision: str, is_graphed: bool
) -> Classifier:
    with tempfile.TemporaryDirectory() as folder:
        loop = Loop(TrainingSettings(epochs=1, learning_rate=5e-5), 0, precision, Path(folder))
        return loop.run(model, defense.step, rows, MAIN_STAGE, None, is_graphed)


def _train_victim(base: Path, work: sides.Work, train: list[Example]) -> dict[str, float]:
    model = _fit(
        Classifier.from_base(base, LABELS, 128, work.device), Defense(), train, work.precision.training, True
    )
    with model.with_head(model.head) as whole:
        whole.save_pretrained(work.victim)
    model.tokenizer.save(work.victim)
    classes = model.logits([each.fields for each in work.examples]).argmax(1)
    return {
        "clean accuracy": round(100 * float(np.mean(classes == [each.label for each in work.examples])), 1)
    }


def _against_cpu(work: sides.Work) -> dict[str, Any]:
    """Each precision's largest error in the margin, and whether the search gives the CPU's classes."""
    texts = [each.fields for each in work.examples[:128]]
    expected = Classifier.from_checkpoint(work.victim, work.max_length, "cpu").freeze().logits(texts)
    found = {}
    for precision in "float32", "float16", "bfloat16":
        victim = sides.arena_of(
            dataclasses.replace(work, supplies={}, precision=Precision(search=precision))
        ).victim
        logits, _ = victim.search(victim.inputs(texts), lambda classes: classes == 0)
        error, band = float(np.ptp(logits - expected, axis=1).max()), victim.band
        if (logits.argmax(1) != expected.argmax(1)).any() or error > max(band, 1e-3):
            raise AssertionError(f"{precision} is off by {error}, and its band is {band}")
        found[precision] = {"largest error": error, "band": band}
    return found


def _graph_against_eager(base: Path, rows: list[Example], device: str) -> dict[str, float]:
    """With nothing random, both must train to the same logits."""
    logits, defense = [], Subspace(steps=2, init_size=0)  # which includes FreeLB
    for is_graphed in None, False, True:
        torch.manual_seed(0)
        model = Classifier.from_base(base, LABELS, 128, device)
        defense.build(model)
        for module in (each for each in model.modules() if isinstance(each, torch.nn.Dropout)):
            module.p = 0.0
        if is_graphed is not None:
            _fit(model, defense, rows, "float32", is_graphed)
        logits.append(model.to(device).eval().logits([each.fields for each in rows[:64]]))
    moved, apart = (float(np.abs(logits[1] - other).max()) for other in (logits[0], logits[2]))
    if apart > 0.02 * moved:
        raise AssertionError(f"training moved the logits by {moved}, and the two ways differ by {apart}")
    return {"moved by training": moved, "apart": apart}


def _timed(work: sides.Work, name: str, ready: Callable[[], Any] = lambda: None) -> tuple[list[Any], float]:
    arena, has_tagger = sides.arena_of(work), "tagger" in work.supplies
    arena.threats = {"synonym": Synonym(part_of_speech=has_tagger)}
    attack = SEARCHES[name](**{"part_of_speech": has_tagger} if name == "textfooler" else {})
    exact.timed(arena, attack, dataclasses.replace(work, examples=work.examples[:8]))  # warms up
    ready()
    return exact.timed(arena, attack, work)


def _searched(work: sides.Work, name: str) -> dict[str, Any]:
    fast, slow = _timed(work, name), _timed(dataclasses.replace(work, precision=Precision()), name)
    same = sum(ours.safe_edits == theirs.safe_edits for ours, theirs in zip(fast[0], slow[0], strict=True))
    if name == "auto-synonym" and same < len(fast[0]):
        raise AssertionError(f"only {same} of {len(fast[0])} proofs are those of float32")
    return {"default": exact.line(name, *fast), "float32": exact.line(name, *slow)}


def _together(work: sides.Work, workers: int) -> dict[str, int]:
    """As a run shares one GPU by default. Each worker attacks all the examples."""
    context, rates = multiprocessing.get_context("spawn"), {}
    with context.Manager() as manager, ProcessPoolExecutor(workers, context, tune_process, (1,)) as pool:
        for name in SEARCHES:
            barrier = manager.Barrier(workers, timeout=120)
            done = [
                each.result() for each in [pool.submit(_worker, work, name, barrier) for _ in range(workers)]
            ]
            rates[name] = round(sum(queries for queries, _ in done) / max(seconds for _, seconds in done))
    return rates


def _worker(work: sides.Work, name: str, barrier: Any) -> tuple[int, float]:
    records, seconds = _timed(work, name, barrier.wait)
    return sum(each.queries for each in records), seconds
