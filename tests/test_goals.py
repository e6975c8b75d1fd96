"""Evasion, targets, thresholds, and the gate for continuous integration."""

import re
import shlex
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, demo_examples, with_config
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from scipy.special import expit, softmax

import bench
from bench.cli import main
from bench.errors import BenchError
from bench.metrics.gate import PassMark
from bench.threat.goal import Goal
from bench.victims.threshold import Threshold, calibrated_cut

GOOD, BAD = ([each.fields[0] for each in demo_examples() if each.label == label] for label in (1, 0))
quick = settings(derandomize=True, deadline=None, max_examples=60)


@pytest.fixture(scope="module")
def chance(tiny_checkpoint):
    model = bench.Classifier.from_checkpoint(tiny_checkpoint, 512, "cpu").freeze()
    return lambda texts: softmax(model.logits([(each,) for each in texts]).astype(float), 1)[:, 1]


@quick
@given(st.integers(0, 10**6), st.integers(2, 5), st.floats(0.01, 0.99))
def test_a_threshold_gives_its_class_exactly_from_that_probability(seed, classes, level):
    logits = torch.from_numpy(np.random.default_rng(seed).normal(0, 3, (50, classes)))
    found = Threshold(1, np.log(level / (1 - level))).applied(logits).argmax(1)
    others = logits.index_fill(1, torch.tensor(1), -np.inf).argmax(1)
    assert found.equal(torch.where(logits.softmax(1)[:, 1] >= level, 1, others))


@quick
@given(
    st.lists(st.integers(-8, 8), min_size=20, max_size=99),
    st.sampled_from([0.05, 0.1, 0.29]),
    st.floats(0.01, 3),
)
def test_a_calibrated_threshold_meets_its_rate_and_none_lower_would(steps, rate, scale):
    odds = scale * np.array(steps, float)
    logits = torch.from_numpy(np.column_stack([0 * odds, odds])).float()
    is_flagged = Threshold(1, calibrated_cut(odds, rate)).applied(logits).argmax(1).numpy() == 1
    assert is_flagged.mean() <= rate < (odds >= odds[~is_flagged].max()).mean()


@quick
@given(st.integers(0, 10**6), st.sampled_from([None, 2]))
def test_a_goals_margin_is_positive_where_it_is_reached(seed, target):
    rng, goal = np.random.default_rng(seed), Goal("margin", target)
    logits, labels = rng.normal(size=(30, 4)), rng.integers(2, size=30)
    margins = goal.nearness(logits, labels)
    assert ((margins > 0) == goal.is_reached(logits.argmax(1), labels)).all()
    tensors = torch.from_numpy(logits), torch.from_numpy(labels)
    np.testing.assert_allclose(goal.slope(*tensors), margins)
    loss = torch.nn.functional.cross_entropy(*tensors, reduction="none")
    torch.testing.assert_close(torch.nn.functional.softplus(Goal("margin").slope(*tensors, soft=True)), loss)


def test_every_attack_evades_at_a_calibrated_threshold(attack, chance, tiny_base, tmp_path):
    changes = attack.settings | {"threats.synonym.part_of_speech": False, "resources.lm_rows": 40}
    changes |= {"resources.lm_must_beat_bigram": False, "resources.lm_epochs": 1, "texthacker.queries": 100}
    changes |= {"gbda.steps": 12, "gbda.soft_samples": 2, "gbda.initial_logit": 7, "gbda.learning_rate": 1}
    attacks = ["auto-synonym", "auto-typo", "textfooler", "gbda", "texthacker", "disguise"]
    options = {"evade": "positive", "false_positive_rate": 0.02, "examples": 8}
    (row,) = attack([0, 1], attacks=attacks, settings=changes, **options).itertuples()
    assert (
        (chance(BAD) >= row.threshold).sum() == 1
        and row.false_positives == 2
        and abs(row.threshold - 0.5) > 0.1
    )
    records = bench.export(tmp_path / "run")
    assert set(records["label"]) == {1} and records["correct"].tolist() == list(
        chance(records["original"]) >= row.threshold
    )
    won = records[records["outcome"] == "success"]
    assert set(won["attack"]) == set(attacks) and (chance(won["adversarial"]) < row.threshold).all()
    assert not bench.verify(tmp_path / "run")["problems"].sum()
    page = (tmp_path / "run" / "leaderboard.md").read_text()
    assert "Recall on mine: disguises" in page and "1 of 50" in page and "near one label" not in page
    attack([0, 1], evade=1, threshold=0.5, examples=8, out=tmp_path / "other")
    with pytest.raises(BenchError, match="the goal on mine"):
        bench.report(tmp_path / "run", tmp_path / "other", out=tmp_path / "merged")


def test_a_file_may_hold_only_the_class_to_evade(attack, chance, tmp_path):
    data = tmp_path / "only.csv"
    options = {"attacks": ["auto-typo"], "settings": attack.settings | {"auto-typo.beam": 0}, "out": tmp_path}
    for label in "spam", 1:
        pd.DataFrame({"text": GOOD[:10], "label": label}).to_csv(data, index=False)
        table = bench.attack(chance, data, evade=label, threshold=0.9, **options)
        assert (
            table["clean"][0] == 100 * (chance(GOOD[:10]) >= 0.9).mean()
            and "no other rows" in table["flags"][0]
        )
    with pytest.raises(BenchError, match="needs at least 34 rows of other classes .* has 0"):
        bench.attack(chance, data, evade=1, false_positive_rate=0.03, **options)


def test_a_score_that_is_no_probability_needs_its_threshold(attack, chance):
    def points(texts):
        return 100 * chance(texts)

    with pytest.raises(BenchError, match="no probability"):
        attack([0, 1], points)
    table = attack([0, 1], points, evade=1, threshold=80, attacks=["disguise"])
    assert (table["threshold"][0], table["clean"][0]) == (80, 100 * (points(GOOD) >= 80).mean())


def test_a_threshold_holds_for_the_class_of_low_scores_too(attack, chance):
    table = attack([0, 1], lambda texts: 100 * chance(texts), evade=0, threshold=30, attacks=["disguise"])
    assert (table["threshold"][0], table["clean"][0]) == (30, 100 * (chance(BAD) <= 0.3).mean())


def test_a_filters_labels_are_checked_by_the_order_of_its_scores(attack, chance):
    options = {"attacks": ["disguise"], "examples": 4, "false_positive_rate": 0.1}
    assert attack([0, 1], lambda texts: 0.52 * chance(texts), evade=1, **options)["clean"][0] > 50
    with pytest.raises(BenchError, match="--label-map 'abusive=1,ok=0'"):
        attack(["ok", "abusive"], lambda texts: 5 + 9 * chance(texts), evade="abusive", **options)


def test_a_sigmoid_that_looked_like_a_top_label_stops_the_run(attack):
    def victim(texts):
        return [{"label": "toxic", "score": 0.9 if each.isascii() else 0.01} for each in texts]

    with pytest.raises(BenchError, match="--head"):
        attack(["toxic", "toxic"], victim, evade="toxic", attacks=["disguise"], examples=2)


@pytest.mark.parametrize(
    ("lift", "message"), [(9, "flags most rows"), (0.3, "has 2. false positives, and old has 0")]
)
def test_the_gate_fails_a_filter_that_flags_more_harmless_rows(attack, lift, message):
    def old(texts):
        return np.array(
            [0.1 + 0.2 * (each in BAD[:22]) if each in BAD else 0.8 + 1 / (99 + len(each)) for each in texts]
        )

    victims = {"old": old, "new": lambda texts: (old(texts) + lift).clip(0, 1)}
    with pytest.raises(BenchError, match=message):
        attack([0, 1], victims, evade=1, attacks=["disguise"], examples=2, fail_on_regression=True)


def test_a_target_counts_only_its_own_class(attack, tmp_path):
    def victim(texts):
        """Any typo leads away from the true class, and only a second q leads to class 2."""
        rows = [[each in BAD, each in GOOD, 0.6 * each.count("q") - 0.2] for each in texts]
        return np.array(rows) * 3 + [0.3, 0.2, 0]

    names = {0: 0, 1: 1}
    attack([0, 1], victim, attacks=["auto-typo"], target=2, label_map=names, examples=20)
    records = bench.export(tmp_path / "run")
    won = records[records["outcome"] == "success"]
    assert set(won["predicted"]) == {2} and won["adversarial"].str.contains("q").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"evade": "glad"}, "unknown label 'glad'.*positive"),
        ({"evade": 1, "target": 0}, "not both"),
        ({"evade": 1, "threshold": 0.5, "false_positive_rate": 0.1}, "not both"),
        ({"threshold": 0.5}, "needs --evade or --target"),
        ({"false_positive_rate": 0.1}, "needs --evade"),
        ({"evade": 1, "threshold": 80}, "between 0 and 1"),
        ({"evade": 1, "false_positive_rate": 5}, "less than 1"),
        ({"evade": 1, "false_positive_rate": 0.001}, "at least 1,000 rows .* has 50"),
        ({"evade": 1, "threshold": 0.5, "model": lambda texts: [1] * len(texts)}, "gives only labels"),
        ({"fail_on_regression": True}, "give --model twice"),
        ({"fail_under": 0.9}, "takes a percentage"),
    ],
)
def test_a_goal_that_cannot_be_met_is_refused(attack, options, message):
    with pytest.raises(BenchError, match=message):
        attack([0, 1], **options)


def test_the_gate_fails_a_regression_and_names_the_examples(attack, tmp_path):
    def sturdy(texts):
        return expit([len(each) / 50 - 9 * (each in BAD) for each in texts])

    def brittle(texts):
        return sturdy(texts) * [each in GOOD or each[: len(each) // 2] not in halves for each in texts]

    halves = {each[: len(each) // 2] for each in GOOD[::2]}
    options = {"attacks": ["auto-typo"], "evade": 1, "label_map": {0: 0, 1: 1}, "fail_on_regression": True}
    options["settings"] = attack.settings | {"auto-typo.beam": 0}
    with pytest.raises(BenchError, match=r"new is \d+.0 points worse than old \(typo, p = "):
        attack([0, 1], {"old": sturdy, "new": brittle}, **options)
    broken = bench.export(tmp_path / "run").query("defense == 'new' and outcome == 'success'")["example_id"]
    listed = pd.read_csv(tmp_path / "run" / "leaderboard.csv").set_index("defense")["typo_worse_ids"]["new"]
    assert list(map(int, listed.split())) == sorted(broken) and len(broken) >= 20
    assert f"ids {min(broken)}, " in (tmp_path / "run" / "leaderboard.md").read_text()
    attack([0, 1], {"old": brittle, "new": sturdy}, fail_under=100, **options)
    with pytest.raises(BenchError, match="old has .* less than 90%"):
        attack(
            [0, 1],
            {"old": brittle, "new": sturdy},
            **options | {"fail_on_regression": False, "fail_under": 90},
        )


def test_a_search_with_nothing_to_follow_never_passes_the_gate(attack):
    with pytest.raises(BenchError, match="no conclusive figure"):
        attack([0, 1], lambda texts: [1] * len(texts), evade=1, fail_under=1)


@pytest.mark.parametrize("examples", [1, 3, 6, 7, 12])
def test_a_dead_filter_fails_the_gate_on_a_sample_of_any_size(attack, examples):
    def alive(texts):
        return expit([len(each) / 50 - 9 * (each in BAD) for each in texts])

    victims = {"old": alive, "new": lambda texts: alive(texts) / 100}
    options = {"attacks": ["auto-typo"], "evade": 1, "label_map": {0: 0, 1: 1}, "examples": examples}
    with pytest.raises(BenchError, match="too few to show" if examples < 7 else "100.0 points worse"):
        attack([0, 1], victims, fail_on_regression=True, **options)


def test_a_dataset_with_no_result_never_passes_the_gate(run_tiny):
    results = run_tiny().results
    results.rows[0].cells.clear()
    assert PassMark(1).shortfalls(results) == ["on demo, no attack has a result"]


def test_the_guides_commands_run(tiny_checkpoint, tiny_base, tmp_path, monkeypatch, capsys):
    names = {
        "id2label": {0: "harmless", 1: "toxic"},
        "label2id": None,
        "problem_type": "multi_label_classification",
    }
    folder = with_config(tiny_checkpoint, tmp_path / "filter", **names)
    weights = load_file(folder / "model.safetensors")
    for part in "classifier.weight", "classifier.bias":
        weights[part] = weights[part] - weights[part].flip(0)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    for split in "train", "test":
        pd.read_json(ROOT / f"bench/data/demo/{split}.jsonl", lines=True).to_csv(
            tmp_path / f"{split}.csv", index=False
        )
    offline = [f"--set=resources.{each}={tiny_base}" for each in ("encoder", "masked_lm")]
    offline += [
        f"--set=resources.gate={tiny_base.parent / 'gate'}",
        "--synonyms=demo",
        "--workers=0",
        "--examples=12",
    ]
    offline += [f"--set={each}.part_of_speech=false" for each in ("threats.synonym", "textfooler")]
    offline += [f"--set={each}.stop_words=textfooler" for each in ("textbugger", "bert-attack")]
    monkeypatch.chdir(tmp_path)

    def status(words):
        monkeypatch.setattr(sys, "argv", words + offline * (words[1] != "save"))
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code

    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "guarding-a-filter.md").read_text(), re.DOTALL)
    commands = list(map(shlex.split, "".join(blocks).replace("\\\n", "").splitlines()))
    assert [status(each) for each in commands] == [0] * 5, capsys.readouterr().err
    printed = capsys.readouterr().out
    assert (
        "Recall on test: typos" in printed
        and "filter + normalize" in printed
        and "Changes from old" in printed
    )
    assert status([*commands[-1], "--fail-under", "100", "--attacks", "disguise"]) == 3
