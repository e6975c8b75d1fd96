"""A Ray cluster on loopback, whose worker node cannot see the driver's files."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import pytest
from helpers import bench_command, outcomes, processes_in_session, start_bench, wait_for, write

import bench
from bench.errors import BenchError

HEAD = """
import time
from ray._raylet import AuthenticationMode, get_authentication_mode
from bench.execution.cluster import embedded_ray
with embedded_ray(num_cpus=0, num_gpus=0) as context:
    assert get_authentication_mode() == AuthenticationMode.TOKEN
    print("address", context.address_info["gcs_address"], flush=True)
    time.sleep(900)
"""
# As `ray.cluster_utils` starts a node. `ray start` offers no way to keep one on loopback.
NODE = """
import sys, time
from ray._private.node import Node
from ray._private.parameter import RayParams
sizes = {"num_cpus": 2, "num_gpus": 1, "object_store_memory": 2**28}
node = Node(RayParams(gcs_address=sys.argv[1], node_ip_address="127.0.0.1", **sizes), head=False)
print("started", flush=True)
time.sleep(900)
"""
PLUGIN = """
import os, time
from pathlib import Path
from bench import Defense, register_defense

@register_defense("outside")
class Outside(Defense):
    def step(self, model, batch):
        if node := os.environ.get("NODE_FOLDER"):
            assert not Path(__file__).exists() and os.environ["CUDA_VISIBLE_DEVICES"]
            with Path(node, "steps").open("a") as steps:
                print(batch.progress, file=steps)
            if batch.progress == 0.5 and node.endswith("doomed"):
                Path(node, "halfway").touch()
                time.sleep(300)
        super().step(model, batch)
"""
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture
def start():
    """Starts a process in its own session, and ends that session after the test."""
    leaders = []

    def start(command, **options):
        leaders.append(subprocess.Popen(command, start_new_session=True, text=True, **options))
        return leaders[-1]

    yield start
    for leader in leaders:
        end_session(leader)


def end_session(leader):
    for pid in processes_in_session(leader.pid):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def test_a_grid_waits_for_a_node_takes_on_another_and_survives_a_loss(start, tiny_grid, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*PRIVATE_MOUNTS, "true"]).returncode:
        pytest.skip("needs mount namespaces")
    driver = tmp_path / "driver"
    shutil.copytree(tiny_grid.parent, driver)
    write(driver / "outside.py", PLUGIN)
    command = [
        "run",
        "--grid",
        "tiny.toml",
        "--plugin",
        "outside.py",
        "--defenses",
        "outside",
        "--attacks",
        "textfooler,gbda",
        "--set",
        "grid.transfer=true",
    ]
    head = start([sys.executable, "-c", HEAD], stdout=subprocess.PIPE)
    address = next(line for line in head.stdout if line.startswith("address")).split()[1]

    def start_node(name):
        (tmp_path / name).mkdir()
        environment = os.environ | {
            "NODE_FOLDER": str(tmp_path / name),
            "BENCH_HOME": str(tmp_path / name),
        }
        script = f'mount -t tmpfs none {driver} && exec "$@"'
        node = start(
            [*PRIVATE_MOUNTS, "sh", "-c", script, "sh", sys.executable, "-c", NODE, address],
            env=environment,
            stdout=subprocess.PIPE,
            cwd=tmp_path,
        )
        assert any("started" in line for line in node.stdout)
        return node

    # As under `ray job submit`, which sets RAY_ADDRESS, on a cluster that has no worker node yet.
    on_gpus = ["--set", "grid.needs_gpu=true", "--workers-per-gpu", 1]
    run = start_bench(*command, *on_gpus, cwd=driver, BENCH_HOME=driver / "home", RAY_ADDRESS=address)
    try:
        assert any("has no GPU yet" in line for line in run.stderr)
        doomed = start_node("doomed")
        wait_for(lambda: (tmp_path / "doomed" / "halfway").exists() or run.poll() is not None)
        start_node("spare")
        wait_for(lambda: (tmp_path / "spare" / "from-driver").exists() or run.poll() is not None)
        end_session(doomed)
        err = run.communicate(timeout=300)[1]
    finally:
        end_session(run)
    assert run.returncode == 0 and "lost its worker" in err, err
    assert float((tmp_path / "spare" / "steps").read_text().split()[0]) > 0  # training went on from an epoch
    _, err = bench_command(*command, "--address", address, "--gpus", 4, cwd=driver, expect=2)
    assert re.search("--gpus 4 cannot be met: the cluster has [12]", err)  # Ray is slow to miss a lost node
    bench_command(*command, "--workers", 0, "--out", "alone", cwd=driver, BENCH_HOME=driver / "other-home")
    assert outcomes(driver / "runs" / "tiny") == outcomes(driver / "alone")


def test_a_wrong_address_is_a_prompt_error(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(BenchError, match="cannot join"):
            bench.run("demo", out=tmp_path, address=f"127.0.0.1:{closed.getsockname()[1]}")
