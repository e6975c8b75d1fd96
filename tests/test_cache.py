import json

import pytest
from filelock import FileLock
from helpers import jobs_run, write

import bench
from bench.execution.cache import describe_cache
from bench.jobs.base import model_lock

SMALL = {"training.rows": 16, "training.epochs": 1, "robustt.mask_epochs": 1}


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "models"


def test_only_the_models_of_other_runs_are_removed(run_tiny, models, tmp_path, capsys):
    # The fine-tuned model and the surrogate are no rows, and a rerun needs both.
    kept = {"defenses": ["robustt"], "examples": 2, "settings": SMALL | {"grid.transfer": True}}
    run_tiny(**kept)
    needed = set(models.glob("*/"))
    run_tiny(tmp_path / "other", defenses=["pgd"], examples=2, settings=SMALL)
    own = write(models / "my-model" / "weights", "not the harness's")
    (busy := models / ("a" * 24)).mkdir()

    shown = "\n".join(describe_cache([tmp_path / "run"], remove=False))
    assert "need 3 of the models" in shown and "do not need 2" in shown and len(list(models.glob("*/"))) == 6
    with model_lock(busy):
        assert "Removed 1 (1 MB). Another run" in list(describe_cache([tmp_path / "run"], remove=True))[-1]
    assert set(models.glob("*/")) == {*needed, own.parent, busy}
    assert not run_tiny(**kept).problems and jobs_run(capsys) == 0


def test_a_manifest_without_the_list_keeps_its_rows_models(run_tiny, models, tmp_path):
    run_tiny(examples=2, settings=SMALL)
    manifest = json.loads((path := tmp_path / "run" / "run.json").read_text())
    del manifest["local"]["models"]
    path.write_text(json.dumps(manifest))
    list(describe_cache([tmp_path / "run"], remove=True))
    assert not bench.verify(tmp_path / "run")["problems"].sum()


def test_nothing_is_removed_unless_every_listed_run_can_be_read(run_tiny, models, tmp_path):
    run_tiny(examples=2, settings=SMALL)
    (spare := models / ("a" * 24)).mkdir()
    with pytest.raises(bench.BenchError, match="name the runs to keep"):
        list(describe_cache([], remove=True))
    with pytest.raises(bench.BenchError, match="holds no run"):
        list(describe_cache([tmp_path / "run", tmp_path / "mistyped"], remove=True))
    with FileLock(tmp_path / "run" / ".lock"), pytest.raises(bench.BenchError, match="another run is using"):
        list(describe_cache([tmp_path / "run"], remove=True))
    assert spare.exists()
