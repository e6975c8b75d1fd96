import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from functools import cache
from pathlib import Path

from bench.data.catalog import DATASETS
from bench.data.load import load_dataset
from bench.training.snapshot import Snapshot

ROOT = Path(__file__).resolve().parents[1]
ARCHITECTURES = ["bert", "distilbert", "roberta", "gpt2"]
BENCH = str(Path(sys.executable).with_name("bench"))


@cache
def demo_examples():
    return load_dataset(DATASETS["demo"], data_dir=None, for_training=False).test


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def with_config(source, folder, **changes):
    shutil.copytree(source, folder)
    (folder / "config.json").write_text(
        json.dumps(json.loads((source / "config.json").read_text()) | changes)
    )
    return folder


def stop_after_each_snapshot(monkeypatch):
    write_snapshot = Snapshot.write

    def write_and_stop(*arguments):
        write_snapshot(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(Snapshot, "write", write_and_stop)


def write_pairs(path, count=100):
    texts = demo_examples()
    rows = [
        {"premise": texts[index - 1].fields[0], "hypothesis": each.fields[0], "label": each.label}
        for index, each in enumerate(texts[:count])
    ]
    write(path, "".join(json.dumps(row) + "\n" for row in rows))
    return {"source": str(path), "text_columns": ["premise", "hypothesis"]}


def start_bench(*arguments, cwd=None, **environment):
    """In a session of its own, so that the test can tell which processes are its."""
    return subprocess.Popen(
        [BENCH, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def bench_command(*arguments, expect=0, **options):
    process = start_bench(*arguments, **options)
    out, err = process.communicate(timeout=600)
    assert process.returncode == expect, err
    return out, err


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


def processes_in_session(leader):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, session = stat.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        if int(session) == leader and state != "Z":
            found.append(int(stat.parent.name))
    return found


def outcomes(run_dir):
    import bench

    return bench.export(run_dir).to_json(orient="records")


def jobs_run(capsys):
    """The count in the last run's closing line."""
    return int(capsys.readouterr().err.rpartition("Ran ")[2].split()[0])
