"""What can be checked of the CUDA paths without a GPU."""

import json
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import ROOT, demo_examples, write
from pretend_cuda import pretend_cuda

import bench
from bench.execution.pool import InlinePool, run_job
from bench.jobs.hardware import probe
from bench.jobs.workspace import Workspace
from bench.models import batching
from bench.plugins.attack import ATTACKS
from bench.plugins.defense import DEFENSES
from bench.records.shards import JobResult
from bench.training import snapshot
from bench.training.loop import MAIN_STAGE, Loop
from bench.training.settings import TrainingSettings

SMALL = {"training.rows": 32, "training.epochs": 2, "augmentation.rows": 4, "grid.precision": "auto"}
SMALL |= {"grid.dev_examples": 8, "protocol.max_queries": 60, "resources.lm_rows": 32, "gbda.steps": 2}
BUGS = {
    "same device": "return model(batch).logits.mul(torch.ones(2)).sum()",
    "to numpy": "return model(batch).logits.sum() * batch.labels.numpy().sum()",
    "generator": "return torch.randn(2, generator=torch.Generator(), device=model.device).sum()",
    "same device, in linear": "return torch.nn.Linear(2, 2)(model(batch).logits).sum()",
}


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    with pretend_cuda():
        yield


def test_every_defense_trains_verifies_and_saves(gpu, run_tiny, tmp_path):
    run = run_tiny(defenses=sorted(DEFENSES.built_in_modules()), examples=2, settings=SMALL)
    assert not run.problems and vars(run.plan.precision) == {"training": "bfloat16", "search": "float16"}
    assert not bench.verify(tmp_path / "run")["problems"].sum()
    trained = bench.load_defense(tmp_path / "run", "subspace")
    trained.save_pretrained(tmp_path / "saved")
    assert not getattr(trained.model.hf, "use_kernels", False)
    assert trained.model.word_table.is_cuda and not torch.backends.cuda.cudnn_sdp_enabled()


def test_every_attack_and_the_gate_run(gpu, run_tiny, tiny_base, tmp_path):
    attacks = sorted(ATTACKS.built_in_modules().keys() - {"textattack"})
    changes = SMALL | {"training.rows": 200, "charmer.rounds": 1}
    run = run_tiny(attacks=attacks, examples=4, settings=changes)
    assert not run.problems and (bench.export(tmp_path / "run")["outcome"] == "success").any()


@pytest.mark.parametrize("message", BUGS)
def test_the_pretend_device_catches_a_planted_bug(gpu, run_tiny, tmp_path, message):
    code = "import bench, torch\n@bench.register_defense('buggy')\nclass Buggy(bench.Defense):\n"
    plugin = write(tmp_path / "buggy.py", f"{code}  def loss(self, model, batch): {BUGS[message]}")
    (problem, *_) = run_tiny(plugins=[plugin], defenses=["buggy"], examples=2, settings=SMALL).problems
    assert message in problem


def trained(base, folder, device, step, is_replayable=False, on_write=lambda _: None):
    torch.manual_seed(0)
    model = bench.Classifier.from_base(base, ["a", "b"], 64, device)
    DEFENSES.get("subspace")().build(model)
    for module in (each for each in model.modules() if isinstance(each, torch.nn.Dropout)):
        module.p = 0.0
    loop = Loop(
        TrainingSettings(epochs=2, batch_size=8, learning_rate=1e-3), 0, "float32", folder, on_write=on_write
    )
    loop.run(model, step, demo_examples()[:36], MAIN_STAGE, None, is_replayable)
    return model.logits([each.fields for each in demo_examples()[:8]])


@pytest.mark.parametrize("name", ["freelb", "subspace"])
def test_a_replayed_and_a_resumed_run_reach_the_cpus_weights(name, tiny_base, tmp_path, monkeypatch):
    step = DEFENSES.get(name)(steps=2, init_size=0).step
    expected = trained(tiny_base, tmp_path / "cpu", "cpu", step)
    monkeypatch.setattr(snapshot, "WORK_PER_WRITE", 0)
    with pretend_cuda():
        with pytest.raises(KeyboardInterrupt):
            trained(tiny_base, tmp_path, "cuda", step, True, mock.Mock(side_effect=KeyboardInterrupt))
        counted = mock.Mock(side_effect=step)
        np.testing.assert_allclose(trained(tiny_base, tmp_path, "cuda", counted, True), expected, atol=2e-3)
    assert [call.args[1].is_static for call in counted.call_args_list] == [True] * 4 + [False]


def test_only_the_class_that_says_so_is_replayed():
    class Changed(DEFENSES.get("freelb")):
        pass

    assert DEFENSES.get("freelb").can_replay() and not Changed.can_replay()


def test_training_out_of_memory_goes_on_with_less_and_reaches_the_same_weights(tiny_base, tmp_path):
    def step(model, batch):
        bench.Defense().step(model, batch)
        if batch.progress > 0.3 and not model.packed.saves_memory:
            raise torch.OutOfMemoryError

    expected = trained(tiny_base, tmp_path / "whole", "cpu", bench.Defense().step)
    np.testing.assert_allclose(trained(tiny_base, tmp_path, "cpu", step), expected, atol=2e-3)


def test_a_job_is_capped_to_its_share_and_retried_with_the_whole_card(gpu, tmp_path):
    job, workspace = mock.Mock(), Workspace()
    job.run.side_effect, workspace.gpu_share = [torch.OutOfMemoryError, JobResult("a"), JobResult("b")], 0.25
    assert [run_job(job, workspace, {}, tmp_path).digest for _ in range(2)] == ["a", "b"]
    caps = torch.cuda.set_per_process_memory_fraction.call_args_list
    assert [call.args[0] for call in caps] == [0.25, 1.0, 0.25]


def test_a_halved_batch_grows_again(tiny_checkpoint, monkeypatch):
    monkeypatch.setattr(batching, "BATCHES_BEFORE_GROWING", 2)
    model, sizes = bench.Classifier.from_checkpoint(tiny_checkpoint, 16, "cpu"), []

    def forward(batch):
        sizes.append(len(batch.ids))
        if len(sizes) <= 2:
            raise torch.OutOfMemoryError
        return batch.ids

    model.batcher.run(forward, model.tokenizer.encode([("good " * 20,)] * 600))
    assert sizes[:7] == [96, 48, 24, 24, 48, 48, 96]


def test_a_fatal_cuda_error_keeps_its_message_and_costs_the_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "synchronize", mock.Mock(side_effect=RuntimeError("later error")))
    node = mock.Mock()
    node.job.run.side_effect = RuntimeError("device-side assert triggered")
    failure = run_job(node.job, Workspace(), {}, tmp_path)
    assert failure.worker_died and "device-side assert" in failure.message
    (pool := InlinePool(None)).submit(None, node, tmp_path)
    assert next(pool.wait(print))[1].fatal


def test_too_old_a_driver_is_named_and_stops_the_run(run_tiny, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(
        torch.cuda, "init", mock.Mock(side_effect=RuntimeError("The NVIDIA driver is too old."))
    )
    for call in probe, run_tiny, lambda: Workspace().device:
        with pytest.raises(bench.BenchError, match="driver is too old"):
            call()


GPU_CHECK = """
import sys
from pathlib import Path
absent = "ray pydantic pandas scipy nltk pooch psutil spellchecker disarm platformdirs peft sklearn"
for name in absent.split():
    sys.modules[name] = None
from benchmarks.gpu_check import Sizes, check
tiny = {"hidden_size": 24, "intermediate_size": 24, "num_hidden_layers": 1}
sys.exit(check(Path(sys.argv[1]), {}, Sizes(tiny, rows=320, examples=16, workers=0)))
"""


def test_gpu_check_needs_only_torch_and_transformers(tmp_path):
    command = [sys.executable, "-c", GPU_CHECK, tmp_path / "out.json"]
    ran = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"HF_HUB_OFFLINE": "1"}, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    results = json.loads((tmp_path / "out.json").read_text())
    assert results["auto-synonym"]["default"]["queries each"] > 1 and len(results["training"]) == 3
