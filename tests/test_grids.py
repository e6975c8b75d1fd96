import re
import subprocess
import sys

import pytest
import torch
from helpers import bench_command, jobs_run, write

import bench
from bench.errors import BenchError
from bench.grid.reading import built_in_names
from bench.request import Request

PAPER_DEFENSES = ["finetune", "pgd", "freelb", "infobert", "robustt", "subspace"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"defenses": ["subspce"]}, "unknown defense 'subspce': did you mean 'subspace'"),
        ({"defenses": ["freelb:x"]}, "unknown defense 'freelb:x'"),
        ({"attacks": ["TextFooler"]}, "did you mean 'textfooler'"),
        ({"datasets": ["sst-2"]}, "did you mean 'sst2'"),
        ({"protocol": "standrd"}, "did you mean 'standard'"),
        ({"baseline": "fintune"}, "did you mean 'finetune'"),
        ({"settings": {"subspace.rnak": 3}}, "unknown subspace setting 'rnak': did you mean 'rank'"),
        ({"settings": {"subspase.rank": 3}}, "did you mean 'subspace'"),
        ({"settings": {"training.epoch": 3}}, "did you mean 'epochs'"),
        ({"settings": {"grid.exampls": 3}}, "did you mean 'examples'"),
        ({"settings": {"imdb.max_lenght": 3}}, "did you mean 'max_length'"),
        (
            {"settings": {"subspace.rank": 0}},
            "subspace.rank: input should be greater than or equal to 1, not 0",
        ),
        ({"settings": {"subspace.base": "fgsm"}}, "'freelb', 'pgd' or 'none'"),
        ({"settings": {"resources.synonims": "x"}}, "did you mean 'synonyms'"),
        ({"settings": {"resources.lm_row": 50}}, "did you mean 'rows'"),
        ({"examples": 0}, "greater than or equal to 1"),
        ({"seeds": [1, 1]}, "more than once"),
        ({"seeds": list(range(10_000))}, "more than 20,000 rows"),
        (
            {"settings": {"grid.defenses": [{"plugin": "pgd", "sweep": {"steps": list(range(1, 999))}}]}},
            "1 to 200 values",
        ),
    ],
)
def test_mistakes_get_one_line(options, message):
    with pytest.raises(BenchError, match=re.escape(message)) as caught:
        Request.for_grid("cpu", options)
    assert "\n" not in str(caught.value)


def test_a_row_has_its_own_seeds_unless_the_command_gives_some(run_tiny, tiny_grid, tmp_path):
    rows = 'defenses = [{ plugin = "finetune", seeds = [4, 5] }, "logit-scaling"]'
    grid = write(tmp_path / "seeds.toml", f'extends = "{tiny_grid}"\nseeds = [5]\n{rows}')
    ran = [(row.defense, row.seed) for row in run_tiny(grid=grid).results.rows]
    assert ran == [("finetune", 4), ("finetune", 5), ("logit-scaling", 5)]
    for options in {"seeds": [7]}, {"settings": {"grid.seeds": [7]}}:
        assert [row.seeds for row in Request.for_grid(grid, options).grid.all_rows] == [(7,), (7,)]


def test_a_mistake_is_reported_before_ray_or_transformers_is_imported(tmp_path):
    _, err = bench_command(
        "run", "--grid", "cpu", "--defenses", "frelb", expect=2, cwd=tmp_path, PYTHONPROFILEIMPORTTIME=1
    )
    assert [line for line in err.splitlines() if not line.startswith("import time")][0].startswith(
        "error: unknown defense"
    )
    assert not re.search(r"\| +(ray|transformers)$", err, re.MULTILINE)


def test_help_loads_no_torch():
    out, err = bench_command("--help", PYTHONPROFILEIMPORTTIME=1)
    assert "verify" in out and not re.search(r"\| +(torch|pandas|ray)$", err, re.MULTILINE)


def test_the_list_has_every_kind():
    out, _ = bench_command("list")
    assert all(
        word in out for word in ["subspace", "rank=5", "gbda", "masked_lm", "mnli", "full", "literature"]
    )


def test_the_engine_and_trainer_need_only_torch_and_transformers():
    code = (
        "import sys, bench.jobs.attacking, bench.attacks.gbda, bench.defenses.subspace; print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"ray", "datasets", "nltk", "pydantic", "pandas", "matplotlib", "textattack"} & set(loaded)


def test_settings_take_effect_in_order(tmp_path):
    grid = write(
        tmp_path / "mine.toml",
        """\ufeffextends = "cpu"
        defenses = [
            "subspace",
            { name = "wide", plugin = "subspace", rank = 50 },
            { plugin = "pgd", sweep = { steps = [1, 2] } },
        ]
        [dataset_settings.sst2.subspace]
        hsic_weight = 7
        """,
    )

    def rows(**changes):
        return {row.name: row.defense for row in Request.for_grid(grid, {"settings": changes}).grid.all_rows}

    assert list(rows()) == ["subspace", "wide", "pgd steps=1", "pgd steps=2"]
    changed = rows(**{"subspace.rank": 2, "subspace.hsic_weight": 0, "pgd.steps": [4]})
    assert (changed["subspace"].rank, changed["wide"].rank, changed["wide"].hsic_weight) == (2, 50, 0)
    assert list(changed)[2:] == ["pgd steps=4"]
    assert rows(**{"wide.rank": 9})["wide"].rank == 9 and rows()["wide"].hsic_weight == 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("datasets = [", "as UTF-8 TOML"),
        ('extends = "bad.toml"', "extends itself"),
        ("", "datasets: field required"),
    ],
)
def test_a_broken_grid_file_is_named(tmp_path, text, message):
    with pytest.raises(BenchError, match=message):
        Request.for_grid(write(tmp_path / "bad.toml", text), {})


def test_full_is_listed_without_downloading_or_writing(tmp_path):
    empty = {"HF_HOME": tmp_path / "hub", "HF_HUB_OFFLINE": 1, "BENCH_HOME": tmp_path / "home"}
    out, _ = bench_command("run", "--grid", "full", "--dry-run", cwd=tmp_path, **empty)
    for dataset in ["sst2", "ag_news", "imdb", "qnli", "mnli", "qqp"]:
        for defense in PAPER_DEFENSES:
            for attack in ["textfooler", "textbugger", "bert-attack", "gbda"]:
                assert all(
                    f"attack {dataset} {defense} seed {seed} {attack} shard 4/4" in out for seed in range(3)
                )
    assert "114 train" in out and "bert-base-uncased: about 440 MB" in out and "epochs=10" in out
    assert "it would take about" in out
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_missing_gpus_are_a_prompt_error(tmp_path):
    with pytest.raises(BenchError, match="needs a GPU, and there is none. For a CPU: cpu, .*demo"):
        bench.run("full", out=tmp_path)
    with pytest.raises(BenchError, match="--gpus 2 cannot be met"):
        bench.run("demo", out=tmp_path, gpus=2)


def test_a_missing_resource_stops_the_run_before_training(run_tiny, tmp_path):
    with pytest.raises(BenchError, match="no synonym file"):
        run_tiny(synonyms="absent.json")
    assert not (tmp_path / "run" / "records").exists()


@pytest.mark.parametrize(
    ("name", "part"),
    [(name, {"datasets": ["sst2"]}) for name in built_in_names() if name != "demo"]
    + [("full", {"defenses": ["subspace"]})],
    ids=str,
)
def test_every_built_in_grid_runs_on_real_data(run_tiny, tiny_base, shared_data, tmp_path, name, part):
    small = {
        "grid.needs_gpu": False,
        "training.rows": 8,
        "training.epochs": 2 if name == "convergence" else 1,
        "grid.dev_examples": 8,
    }
    small |= {f"resources.{kind}": str(tiny_base) for kind in ("encoder", "masked_lm")}
    small |= {"resources.gate": str(tiny_base.parent / "gate"), "threats.synonym.part_of_speech": False}
    small |= {
        "resources.lm_rows": 10,
        "resources.lm_must_beat_bigram": False,
        "robustt.mask_epochs": 1,
        "gbda.steps": 1,
        "gbda.hard_samples": 2,
    }
    small |= {"protocol.max_queries": 5, "grid.meaning_check": False} | {
        f"{each}.max_length": 24 for each in ("ag_news", "imdb", "qnli", "mnli", "qqp")
    }
    run = run_tiny(
        grid=name,
        model=tiny_base,
        examples=2,
        seeds=[0],
        data_dir=shared_data,
        synonyms="demo",
        settings=small,
        **part,
    )
    assert not run.problems and run.table["clean"].notna().all()
    sweeps = list((tmp_path / "run" / "figures").glob("sweep*"))
    assert bool(sweeps) == (name in ("rank", "structure", "convergence", "tune"))


def test_only_what_is_missing_is_run(run_tiny, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    run_tiny(examples=20)
    assert jobs_run(capsys) == 3  # training, the audit and one shard
    for options, expected in [
        ({"examples": 20}, 0),
        ({"examples": 40}, 1),
        ({"examples": 20, "threads": 1, "timeout": 5}, 0),
        ({"examples": 20, "settings": {"textfooler.neighbours": 1}}, 1),
        ({"examples": 20, "out": tmp_path / "elsewhere"}, 2),
        ({"examples": 20, "settings": {"training.epochs": 1}}, 3),
    ]:
        run_tiny(**options)
        assert jobs_run(capsys) == expected, options


def test_dev_is_attacked_on_request_and_every_row_gets_the_same_sample(run_tiny, tmp_path):
    run = run_tiny(defenses=["finetune", "pgd"], split="dev", seeds=[0, 1])
    dev = [example.fields[0] for example in run.plan.datasets[0].prepared.data.dev[:12]]
    samples = bench.export(tmp_path / "run").groupby(["defense", "seed"])["original"].agg(list)
    assert samples.tolist() == [dev] * 4
