"""The results of a tiny run, which must not change unless a version in bench/jobs/base.py does.

After raising the version, `python tests/golden.py` stores the new results.
"""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from helpers import demo_examples

import bench
from bench.contract.tiny import GRID, write_tiny_nli
from bench.jobs import base
from bench.plugins.attack import ATTACKS
from bench.plugins.defense import DEFENSES
from bench.threat.protocol import PROTOCOLS
from bench.training import checkpoint, export

STORED = Path(__file__).with_name("stored")
FIELDS = ["protocol", "attack", "example_id", "outcome", "adversarial", "queries", "words_changed"]
VERSIONS = {"training": ["TRAINING_VERSION"], "attacking": ["ATTACK_VERSION", "COMPARISON_VERSION"]}


def unpack(commit, folder):
    with tarfile.open(STORED / f"{commit}.tar.xz") as archive:
        archive.extractall(folder)
    (folder / "tiny.toml").write_text(GRID)
    write_tiny_nli(folder / "model", folder / "gate")
    return folder


def training(folder):
    """Each defense's logits after a few steps, which is too few for rounding to grow."""
    names = sorted(DEFENSES.built_in_modules())
    changes = {"training.rows": 32, "training.epochs": 2, "augmentation.rows": 4, "protocol.max_queries": 20}
    bench.run(
        folder / "tiny.toml", defenses=names, examples=1, workers=0, out=folder / "trained", settings=changes
    )
    texts = [each.fields for each in demo_examples()[:3]]
    models = {name: bench.load_defense(folder / "trained", name).model for name in names}
    return {
        name: model.logits(texts).astype(float).round(5).ravel().tolist() for name, model in models.items()
    }


def attacking(folder):
    """Each attack's records on a stored model, so that training plays no part but for GBDA's small LM."""
    (row, *_) = json.loads((folder / "run" / "run.json").read_text())["rows"]
    defense = DEFENSES.get("finetune")()
    model = checkpoint.load(folder / "home" / "models" / row["victim"]["key"], defense, 128, "cpu")
    export.export(model, defense, folder / "victim", [("A film.",)])
    attacks = sorted(ATTACKS.built_in_modules().keys() - {"textattack"})
    changes = {
        "grid.defenses": [{"name": "given", "checkpoint": str(folder / "victim")}],
        "resources.lm_rows": 40,
    }
    records = {}
    for protocol in "standard", "literature":
        out = folder / protocol
        bench.run(
            folder / "tiny.toml",
            attacks=attacks,
            protocol=protocol,
            examples=6,
            workers=0,
            out=out,
            settings=changes,
        )
        for record in json.loads(bench.export(out)[FIELDS].to_json(orient="values")):
            version = f" v{number}" if (number := PROTOCOLS[protocol].version) > 1 else ""
            records[protocol + version + " {} {}".format(*record[1:3])] = record[3:]
    return records


def differences(part, stored, found):
    """Of the cases that both have, so that a new plugin changes no version."""
    is_same = (lambda a, b: np.allclose(a, b, atol=2e-3)) if part == "training" else (lambda a, b: a == b)
    return [name for name in stored.keys() & found.keys() if not is_same(stored[name], found[name])]


def versions(part):
    return {name: getattr(base, name) for name in VERSIONS[part]}


def main():
    path = STORED / "golden.json"
    golden = json.loads(path.read_text()) if path.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BENCH_HOME"] = scratch
        folder = unpack("ef604e8", Path(scratch))
        for part in training, attacking:
            name, found = part.__name__, part(folder)
            stored = golden.get(name, {"results": {}, "versions": {}})
            unraised = [key for key, value in versions(name).items() if value == stored["versions"].get(key)]
            if unraised and differences(name, stored["results"], found):
                sys.exit(f"The results of {name} have changed: raise {' and '.join(unraised)} first.")
            golden[name] = {"versions": versions(name), "results": found}
    path.write_text(json.dumps(golden, indent=1) + "\n")


if __name__ == "__main__":
    main()
