"""Crashes, damage and contention. Each test ends only processes that it started."""

import errno
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from helpers import (
    bench_command,
    jobs_run,
    outcomes,
    processes_in_session,
    start_bench,
    stop_after_each_snapshot,
    wait_for,
    write,
)

import bench
from bench import store
from bench.errors import BenchError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# At a point that is armed by a file, the plugin writes its process id there and waits to be killed.
TRIPWIRES = """
import os, time
from pathlib import Path
from filelock import FileLock
from bench import Defense, register_attack, register_defense
from bench.attacks.textbugger import TextBugger

def trip(point):
    wire = Path(os.environ.get("WIRES", "/absent"), point)
    if wire.exists():
        with FileLock(wire.with_suffix(".lock")):  # several workers may arrive at once
            if wire.read_text():
                return
            wire.write_text(str(os.getpid()))
        time.sleep(300)

@register_defense("wired")
class Wired(Defense):
    def step(self, model, batch):
        if batch.progress == 0:
            trip("start")
        if batch.progress == 0.5:
            trip("training")
        super().step(model, batch)

@register_attack("wired-bugger")
class WiredBugger(TextBugger):
    stop_words: str = "textfooler"

    async def run(self, target):
        trip("first attack")
        if len(list(Path(os.environ.get("WIRES", "/absent")).parent.glob("run/records/*.json"))) > 1:
            trip("attack")
        return await super().run(target)
"""
DIE_IN_A_WRITE = """
import os, signal, sys
from bench.cli import main
replace = os.replace
def dying(source, target):
    if "records" in str(target):
        os.kill(os.getpid(), signal.SIGKILL)
    replace(source, target)
os.replace = dying
main()
"""


@pytest.fixture(scope="module")
def command(tiny_grid, tmp_path_factory):
    plugin = write(tmp_path_factory.mktemp("plugin") / "wired.py", TRIPWIRES)
    return [
        "run",
        "--grid",
        tiny_grid,
        "--plugin",
        plugin,
        "--defenses",
        "wired",
        "--attacks",
        "wired-bugger,gbda",
        "--set",
        "grid.shard_size=4",
    ]


@pytest.fixture(scope="module")
def unbroken(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    bench_command(*command, "--out", folder / "run", "--workers", 1, BENCH_HOME=folder / "home")
    return outcomes(folder / "run")


class Rig:
    def __init__(self, command, folder):
        self.arguments, self.wires = [*command, "--out", folder / "run"], folder / "wires"
        self.environment = {"BENCH_HOME": folder / "home", "WIRES": self.wires}
        self.started = []

    def arm(self, *points):
        for point in points:
            write(self.wires / point, "")

    def start(self, *extra, **environment):
        self.started.append(start_bench(*self.arguments, *extra, **self.environment | environment))
        return self.started[-1]

    def tripped(self, point):
        wait_for(lambda: (self.wires / point).read_text() or self.started[-1].poll() is not None)
        assert self.started[-1].poll() is None, self.started[-1].communicate()[1]
        return int((self.wires / point).read_text())


@pytest.fixture
def rig(command, tmp_path):
    rig = Rig(command, tmp_path)
    yield rig
    for process in rig.started:
        for pid in processes_in_session(process.pid):
            os.kill(pid, signal.SIGKILL)


def test_three_workers_give_the_records_of_one_even_when_workers_are_killed(rig, unbroken, tmp_path):
    rig.arm("training", "first attack")
    driver = rig.start("--workers", 3)
    worker = rig.tripped("training")
    rig.arm("start")  # it would hang here if training began again
    os.kill(worker, signal.SIGKILL)
    os.kill(rig.tripped("first attack"), signal.SIGKILL)
    err = driver.communicate(timeout=240)[1]
    assert driver.returncode == 0 and err.count("lost its worker") == 2
    assert outcomes(tmp_path / "run") == unbroken


def test_a_driver_killed_in_training_in_a_write_and_in_an_attack_loses_nothing(rig, unbroken, tmp_path):
    def kill_at(point):
        rig.arm(point)
        driver = rig.start("--workers", 1)
        worker = rig.tripped(point)
        driver.kill()
        wait_for(lambda: worker not in processes_in_session(driver.pid), 30)

    kill_at("training")
    rig.arm("start")
    environment = os.environ | {name: str(value) for name, value in rig.environment.items()}
    arguments = [sys.executable, "-c", DIE_IN_A_WRITE, *map(str, rig.arguments), "--workers=1"]
    rig.started.append(subprocess.Popen(arguments, env=environment, start_new_session=True))
    assert rig.started[-1].wait(240) == -signal.SIGKILL and list(
        (tmp_path / "run").glob("records/.*.partial")
    )
    kill_at("attack")
    bench_command(*rig.arguments, **rig.environment)
    assert outcomes(tmp_path / "run") == unbroken
    assert not list((tmp_path / "run").glob("records/.*"))


def listening_addresses(pids):
    sockets = set()
    for pid in pids:
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            sockets.add(os.path.realpath(descriptor).rpartition("socket:[")[2].rstrip("]"))
    rows = [
        line.split()
        for table in ("tcp", "tcp6")
        for line in Path("/proc/net", table).read_text().splitlines()[1:]
    ]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and row[9] in sockets}


def test_ray_is_private_and_ctrl_c_leaves_no_process(rig, tmp_path):
    rig.arm("training")
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    driver = rig.start("--workers", 1)
    signal.signal(signal.SIGINT, inherited)
    rig.tripped("training")
    family = processes_in_session(driver.pid)
    addresses = listening_addresses(family)
    assert addresses and all(address.endswith("0100007F") for address in addresses)
    assert not any(
        b"dashboard.py" in Path(f"/proc/{pid}/cmdline").read_bytes()
        for pid in family
        if Path(f"/proc/{pid}").exists()
    )
    with pytest.raises(BenchError, match="another run is using"):
        bench.run("demo", out=tmp_path / "run")
    os.killpg(driver.pid, signal.SIGINT)
    err = driver.communicate(timeout=120)[1]
    assert driver.returncode == 130 and "Traceback" not in err
    wait_for(lambda: not processes_in_session(driver.pid), 30)


def test_sigterm_keeps_the_finished_shards_and_leaves_nothing_behind(rig, tmp_path):
    rig.arm("attack")
    (long_tmpdir := tmp_path / ("x" * 70)).mkdir()
    driver = rig.start("--workers", 1, TMPDIR=long_tmpdir)
    session = ray_folder(rig.tripped("attack"))
    assert session.is_dir()
    driver.terminate()
    err = driver.communicate(timeout=120)[1]
    assert driver.returncode == 143 and len(err.splitlines()) < 8 and "Traceback" not in err, err
    assert len(bench.export(tmp_path / "run")) >= 4 and not session.exists()
    wait_for(lambda: not processes_in_session(driver.pid), 30)


def command_line(pid):
    return Path(f"/proc/{pid}/cmdline").read_text()


def raylet_of(leader):
    return next(pid for pid in processes_in_session(leader) if "raylet/raylet\0" in command_line(pid))


def ray_folder(worker):
    return Path(re.search(r"--temp_dir=([^\0]+)", command_line(raylet_of(os.getsid(worker))))[1])


def test_losing_the_whole_local_ray_gives_one_line(rig):
    rig.arm("start")
    driver = rig.start("--workers", 1)
    rig.tripped("start")
    for pid in set(processes_in_session(driver.pid)) - {driver.pid}:
        os.kill(pid, signal.SIGKILL)
    err = driver.communicate(timeout=120)[1]
    assert driver.returncode == 2 and "error: the local Ray was lost" in err, err
    assert len([line for line in err.splitlines() if "jobs" not in line]) == 1, err


def test_a_stuck_job_and_an_unpicklable_one_fail_only_their_own_cells(rig, tmp_path):
    rig.arm("training")
    locked = "import bench, threading\nLOCK = threading.Lock()\n@bench.register_defense('locked')\n"
    locked += "class Locked(bench.Defense):\n  def build(self, model): LOCK.locked()"
    rig.arguments += ["--plugin", write(tmp_path / "locked.py", locked)]
    changes = ["--defenses", "wired,locked,finetune", "--attacks", "wired-bugger", "--timeout", 20]
    _, err = bench_command(*rig.arguments, *changes, expect=1, **rig.environment)
    assert "no progress for 20 seconds" in err and "cannot be sent to a worker" in err
    assert set(bench.export(tmp_path / "run")["defense"]) == {"finetune"}


def test_a_failed_defense_is_shown_as_incomplete_and_a_rerun_retries_it(run_tiny, tmp_path, capsys):
    code = "import bench\n@bench.register_defense('frail')\nclass Frail(bench.Defense):\n"
    code += f"  def build(self, model):\n    open({str(tmp_path / 'needed')!r}).close()"
    options = {"plugins": [write(tmp_path / "frail.py", code)], "defenses": ["finetune", "frail"]}
    run = run_tiny(**options)
    assert "frail.py, line 5: FileNotFoundError" in run.problems[0]
    assert run.table.set_index("defense")["textfooler_status"].to_dict() == {
        "finetune": "complete",
        "frail": "incomplete",
    }
    write(tmp_path / "needed", "")
    assert not run_tiny(**options).problems and jobs_run(capsys) == 3


def test_training_resumes_to_the_same_weights_in_any_stage(run_tiny, tmp_path, monkeypatch):
    options = {
        "defenses": ["robustt"],
        "examples": 1,
        "settings": {"robustt.mask_epochs": 2, "training.rows": 32},
    }
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "whole"))
    expected = run_tiny(**options).plan.datasets[0].contestants[0].model.result.digest
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "broken"))
    interruptions = 0
    stop_after_each_snapshot(monkeypatch)
    while interruptions < 20:
        try:
            run = run_tiny(**options)
            break
        except KeyboardInterrupt:
            interruptions += 1
    assert interruptions == 3 + 2 + 3  # fine-tuning, the masks and retraining
    assert run.plan.datasets[0].contestants[0].model.result.digest == expected


def test_a_truncated_file_costs_only_itself(run_tiny, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    contestant = run_tiny(examples=40).plan.datasets[0].contestants[0]
    expected = outcomes(tmp_path / "run")
    shard = contestant.cells["textfooler"][0].result.path
    for path in (shard, contestant.model.result.path.with_name("weights.safetensors")):
        path.write_bytes(path.read_bytes()[:100])
        if path == shard:
            with pytest.raises(BenchError, match="cut short"):
                bench.export(tmp_path / "run")
        capsys.readouterr()
        run_tiny(examples=40)
        err = capsys.readouterr().err
        assert "cut short" in err and "Ran 1 of" in err
        assert outcomes(tmp_path / "run") == expected


def test_a_full_disk_costs_only_the_shard_in_hand(run_tiny, tmp_path, capsys, monkeypatch):
    sync = os.fsync

    def full_after_two_shards(descriptor):
        if len(list((tmp_path / "run").glob("records/*.json"))) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(BenchError, match="cannot write .*No space left"):
        patch.setattr(os, "fsync", full_after_two_shards)
        run_tiny(examples=60)
    assert not run_tiny(examples=60).problems and jobs_run(capsys) == 2


def test_a_model_that_another_run_is_training_is_waited_for(run_tiny, tmp_path, capsys, monkeypatch):
    result = run_tiny().plan.datasets[0].contestants[0].model.result.path
    other_run = FileLock(result.parent.with_suffix(".lock"))
    other_run.acquire()
    content = result.read_text()
    result.unlink()

    def other_run_finishes(_):
        store.write_text(result, content)
        other_run.release()

    monkeypatch.setattr("bench.execution.pool.time.sleep", other_run_finishes)
    assert not run_tiny().problems and jobs_run(capsys) == 0


def test_a_newer_format_is_refused(tmp_path):
    write(tmp_path / "run.json", '{"format": 2}')
    with pytest.raises(BenchError, match="has format 2"):
        bench.export(tmp_path)
