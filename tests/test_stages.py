"""What each stage of training keeps and records, and what a defense may start from or end in."""

import numpy as np
import pytest
import torch
import transformers
from helpers import demo_examples, stop_after_each_snapshot, with_config, write
from test_plugins import code_blocks

import bench
from bench.errors import BenchError
from bench.training.losses import MeteredStep

TEXTS = [each.fields[0] for each in demo_examples()[:20]]
PLUGINS = """
import torch
from torch import nn
from bench import Defense, register_defense

@register_defense("spoilt")
class Spoilt(Defense):
    keep: str = "clean"

    def train(self, training):
        def step(model, batch):
            (self.loss(model, batch) * (1 if batch.progress < 0.5 else -1)).backward()

        model = training.new_model()
        return training.fit_stage("only", model, step, learning_rate=2e-3, keep_epoch=self.keep)

@register_defense("deep-head")
class DeepHead(Defense):
    def build(self, model):
        model.head = nn.Sequential(nn.Linear(model.width, 7), nn.Tanh(), nn.Linear(7, 2))

@register_defense("untouched")
class Untouched(Defense):
    def train(self, training):
        return training.new_model()
"""


@pytest.fixture
def plugins(tmp_path):
    return [write(tmp_path / "mine.py", PLUGINS)]


def dev_accuracy(run, folder, name):
    dev = run.plan.datasets[0].prepared.data.dev
    logits = bench.load_defense(folder, name).logits([each.fields for each in dev])
    return 100 * np.mean(logits.argmax(1) == [each.label for each in dev])


def test_an_extra_stage_keeps_its_best_epoch_and_says_how_it_went(run_tiny, plugins, tmp_path, capsys):
    run = run_tiny(
        plugins=plugins, defenses=["spoilt"], examples=2, settings={"spoilt.keep": ["clean", "last"]}
    )
    (best,), (last,) = (row.stages for row in run.results.rows)
    assert best.dev_accuracy == last.dev_accuracy and max(best.dev_accuracy) > best.dev_accuracy[-1]
    assert (best.kept_epoch, last.kept_epoch) == (4 - np.argmax(best.dev_accuracy[::-1]), 4)
    for stage, row in zip((best, last), run.results.rows, strict=True):
        assert stage.dev_accuracy[stage.kept_epoch - 1] == dev_accuracy(run, tmp_path / "run", row.defense)
    assert best.losses[0][0] > 0 > best.losses[-1][-1] and best.settings["learning_rate"] == 2e-3
    model = bench.load_defense(tmp_path / "run", "spoilt keep=last").model
    assert best.trained_weights == sum(each.numel() for each in model.parameters())
    assert f"only stage, epoch 4 of 4, loss {last.last_loss:.3g}, dev accuracy" in capsys.readouterr().err
    page = (tmp_path / "run" / "leaderboard.md").read_text()
    assert "“only” with learning rate 0.002" in page and "figures/training-demo.png" in page
    bench.report(tmp_path / "run" / "summary.json", out=tmp_path / "again")
    assert "figures/training-demo.png" in (tmp_path / "again" / "leaderboard.md").read_text()


def test_the_epochs_of_an_extra_stage_can_be_scored(run_tiny, plugins, tmp_path):
    run = run_tiny(plugins=plugins, defenses=["spoilt"], examples=1, settings={"training.score_epochs": True})
    found = [dev_accuracy(run, tmp_path / "run", row.defense) for row in run.results.rows]
    assert not run.problems and found == run.results.rows[0].stages[0].dev_accuracy


def test_an_attack_on_dev_can_choose_the_epoch(run_tiny, plugins, tmp_path):
    options = {"plugins": plugins, "defenses": ["finetune"], "attacks": ["auto-typo"], "split": "dev"}
    each = run_tiny(tmp_path / "each", settings={"training.score_epochs": True}, **options)
    chosen = run_tiny(settings={"training.keep_epoch": "auto-typo", "training.attacked_dev": 12}, **options)
    ((stage,),) = (row.stages for row in chosen.results.rows)
    robust = each.table.set_index("defense").sort_index()["auto-typo_accuracy"].tolist()
    assert stage.attacked_dev_accuracy == pytest.approx(robust, abs=0.01) and len(set(robust)) > 1
    assert stage.kept_epoch == max(zip(robust, stage.dev_accuracy, range(1, 5), strict=True))[2]
    assert chosen.results.rows[0].weights == each.results.rows[stage.kept_epoch - 1].weights
    with pytest.raises(BenchError, match="unknown training.keep_epoch 'robust'.*auto-synonym"):
        run_tiny(settings={"training.keep_epoch": "robust"})


def test_a_resumed_stage_has_the_whole_log(run_tiny, tmp_path, monkeypatch):
    options = {"examples": 1, "settings": {"training.rows": 48}}
    expected = run_tiny(**options).results.rows[0].stages
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))
    stop_after_each_snapshot(monkeypatch)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            run_tiny(**options)
    assert run_tiny(**options).results.rows[0].stages == expected


def test_the_loss_is_the_sum_of_what_a_step_sends_back():
    weight = torch.ones(3, requires_grad=True)

    def step(_, size):
        (size * weight.sum()).backward()
        weight.square().mean().backward()
        (2 * weight).backward(torch.ones(3))  # passes a gradient on, and is no loss

    meter = MeteredStep(step, weight.device)
    for size in 1, 3:
        meter(None, size)
    assert (meter.take_mean(2), meter.take_mean(1)) == ((3 + 1 + 9 + 1) / 2, None)


def test_a_defense_may_have_any_head(run_tiny, plugins, tmp_path):
    run = run_tiny(
        plugins=plugins,
        defenses=["deep-head", "high-temperature"],
        attacks=["textfooler", "gbda"],
        examples=3,
    )
    assert not run.problems and not bench.verify(tmp_path / "run")["problems"].sum()
    with pytest.raises(BenchError, match="head is not linear"):
        bench.load_defense(tmp_path / "run", "deep-head").save_pretrained(tmp_path / "saved")
    cooled = bench.load_defense(tmp_path / "run", "high-temperature")
    cooled.save_pretrained(tmp_path / "saved")
    np.testing.assert_allclose(library_logits(tmp_path / "saved"), cooled.logits(TEXTS), atol=1e-5)


def library_logits(folder):
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
    return (
        transformers.AutoModelForSequenceClassification.from_pretrained(folder)(**inputs)
        .logits.detach()
        .numpy()
    )


def test_a_defense_can_start_from_a_users_model(run_tiny, plugins, tiny_checkpoint, tmp_path):
    names = {"id2label": {0: "positive", 1: "negative"}, "label2id": {"positive": 0, "negative": 1}}
    turned = with_config(tiny_checkpoint, tmp_path / "turned", **names)
    changes = {"training.start_from": str(turned), "training.rows": 32, "grid.transfer": True}
    defenses = ["untouched", "logit-scaling", "subspace"]
    run = run_tiny(plugins=plugins, defenses=defenses, examples=2, model="not/fetched", settings=changes)
    expected = library_logits(turned)[:, ::-1]  # in the order of the data's classes
    for name, factor in ("untouched", 1), ("logit-scaling", 100):
        found = bench.load_defense(tmp_path / "run", name).logits(TEXTS)
        np.testing.assert_allclose(found / factor, expected, atol=1e-4)
    assert not run.problems and run.results.datasets["demo"].model.name == "turned"


def test_the_docs_distil_into_a_lora_student(run_tiny, tmp_path):
    code = "\n".join(
        each for each in code_blocks("adding-a-defense.md") if "Distilled" in each or "Lora" in each
    )
    code += '\n@register_defense("student")\nclass Student(Distilled, Lora): pass\n'
    run = run_tiny(
        plugins=[write(tmp_path / "student.py", code)], defenses=["finetune", "student"], examples=2
    )
    teacher, student = run.results.rows[1].stages
    assert student.trained_weights == 2 * 2 * (32 * 8 + 8 * 32) + 32 * 2 + 2 < teacher.trained_weights
    assert student.losses[-1][-1] < student.losses[0][0] and max(student.dev_accuracy) > 70
    trained = bench.load_defense(tmp_path / "run", "student")
    trained.save_pretrained(tmp_path / "saved")
    np.testing.assert_allclose(library_logits(tmp_path / "saved"), trained.logits(TEXTS), atol=1e-4)
