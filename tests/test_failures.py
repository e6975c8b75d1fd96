"""A failure costs only what it touches, and never counts as robustness."""

import numpy as np
import pytest
from helpers import demo_examples, write

import bench
from bench.contract import check_plugin
from bench.data.catalog import DATASETS
from bench.data.load import load_dataset
from bench.training import loop

FIRST = demo_examples()[0]
DEFENSE = """
from bench import Defense, register_defense

@register_defense("mine")
class Mine(Defense):
    def {}
"""
ATTACK = """
from bench import Attack, register_attack

@register_attack("mine")
class Mine(Attack):
    async def run(self, target):
        {}
"""


def published(folder):
    names = "leaderboard.md", "leaderboard.tex", "leaderboard.csv", "leaderboard.json", "summary.json"
    return "".join((folder / name).read_text() for name in names)


def errors(folder):
    records = bench.export(folder)
    return records[records["outcome"] == "error"]["example_id"].tolist()


def test_a_rewrite_that_raises_costs_one_example(run_tiny, tmp_path):
    dev = load_dataset(DATASETS["demo"], data_dir=None, for_training=True).dev[0]
    broken = FIRST.fields + dev.fields
    code = f"rewrite(self, text):\n        return str(int(text)) if text in {broken} else text"
    run = run_tiny(
        plugins=[write(tmp_path / "mine.py", DEFENSE.format(code))], defenses=["mine"], examples=40
    )
    assert errors(tmp_path / "run") == [FIRST.id] and run.table["rank"].tolist() == [1]
    assert len(run.problems) == 1 and f"example {FIRST.id} raised an error" in run.problems[0]
    assert f"on example {FIRST.id}." in published(tmp_path / "run")


@pytest.mark.parametrize(
    "failure", [lambda text: [int(text)] * 2, lambda text: [np.nan, 0]], ids=["raises", "NaN"]
)
def test_a_function_that_fails_on_a_text_costs_one_example(attack, tiny_checkpoint, tmp_path, failure):
    model = bench.Classifier.from_checkpoint(tiny_checkpoint, 64, "cpu").freeze()

    def victim(texts):
        rows = model.logits([(text,) for text in texts])
        return [
            failure(text) if (text,) == FIRST.fields else row for text, row in zip(texts, rows, strict=True)
        ]

    with pytest.raises(bench.BenchError, match="example 0 raised an error"):
        attack([0, 1], victim)
    records = bench.export(tmp_path / "run")
    assert records[records["outcome"] == "error"]["original"].tolist() == [FIRST.fields[0]]
    assert len(records) == 100 and "success" in set(records["outcome"])


def test_an_exceptions_message_stays_out_of_the_report(run_tiny, tmp_path):
    code = "loss(self, model, batch):\n        raise ValueError(f'PRIVATE {batch.texts[0]}')"
    run = run_tiny(plugins=[write(tmp_path / "mine.py", DEFENSE.format(code))], defenses=["mine"])
    assert "PRIVATE" in run.problems[0] and "mine.py, line 7: ValueError" in published(tmp_path / "run")
    assert "PRIVATE" not in published(tmp_path / "run") + (tmp_path / "run" / "report.html").read_text()


def test_an_error_on_the_surrogate_is_not_survived_in_transfer(run_tiny, tmp_path):
    code = "if target._arena.seed: raise ValueError('only on the surrogate')"
    plugins = [write(tmp_path / "mine.py", ATTACK.format(code))]
    run_tiny(plugins=plugins, attacks=["mine"], settings={"grid.transfer": True})
    records = bench.export(tmp_path / "run").query("attack == 'transfer'")
    assert (records["outcome"] == "error").sum() > (records["outcome"] == "failed").sum() * 3
    assert "only on the surrogate" in records["note"].dropna().iloc[0]


def test_a_row_whose_audit_crashed_has_a_flag_and_no_rank(run_tiny, monkeypatch):
    monkeypatch.setattr("bench.jobs.audit.audit", lambda *_: 1 / 0)
    (row,) = run_tiny().table.itertuples()
    assert (row.unranked, row.flags) == ("incomplete", "not audited")


@pytest.mark.parametrize(
    "code",
    [
        "return 'awful dull boring ' * 9 if target.label else 'wonderful lovely great ' * 9",
        "return None",
        "await target.query([target.text] * 5)",
        "await target.query([f'{target.text.joined} {n}' for n in range(9999)])",
    ],
    ids=["overruled", "idle", "circling", "out of queries"],
)
def test_an_attack_that_makes_no_real_search_is_inconclusive(run_tiny, tmp_path, code):
    (row,) = run_tiny(
        plugins=[write(tmp_path / "mine.py", ATTACK.format(code))], attacks=["mine"]
    ).table.itertuples()
    assert row.unranked == row.mine_status == "inconclusive" and np.isnan(row.worst_case)


def test_a_victim_that_gives_only_labels_is_inconclusive(attack, tiny_checkpoint):
    model = bench.Classifier.from_checkpoint(tiny_checkpoint, 64, "cpu").freeze()
    table = attack([0, 1], lambda texts: np.eye(2)[model.logits([(text,) for text in texts]).argmax(1)])
    assert table["textfooler_status"].tolist() == ["inconclusive"] and table["rank"].isna().all()


@pytest.mark.parametrize("code", ["return None", "await target.query([('x',) * len(target.text.fields)])"])
def test_an_attack_that_changes_nothing_fails_its_check(tmp_path, code):
    with pytest.raises(bench.BenchError, match="never fools a victim"):
        list(check_plugin("mine", [write(tmp_path / "mine.py", ATTACK.format(code))]))


def test_augmentation_searches_under_the_runs_protocol(run_tiny, tmp_path, monkeypatch):
    sizes, train = [], loop.Loop.run
    monkeypatch.setattr(loop.Loop, "run", lambda *given: sizes.append(len(given[3])) or train(*given))
    options = {"defenses": ["augmentation"], "examples": 4}
    flags = [
        run_tiny(settings={"augmentation.rows": 61, "protocol.max_queries": most}, **options).table["flags"][
            0
        ]
        for most in (500, 1)
    ]
    assert sizes[-2] > sizes[-1] == 360
    assert "trained on attack" in flags[0] and "nothing added" not in flags[0]
    assert "trained on attack" not in flags[1] and "nothing added" in flags[1]


def test_gradients_that_bypass_a_defense_are_flagged(run_tiny, tmp_path):
    plugins = [write(tmp_path / "mine.py", DEFENSE.format("rewrite(self, text): return text.lower()"))]
    table = run_tiny(plugins=plugins, defenses=["finetune", "mine"], attacks=["textfooler", "gbda"]).table
    assert table.set_index("defense")["flags"].to_dict() == {
        "finetune": "",
        "mine": "gradients bypass the defense",
    }
    assert "The gradients of gbda come" in published(tmp_path / "run")
