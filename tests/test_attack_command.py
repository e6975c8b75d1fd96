import json
from itertools import cycle

import numpy as np
import pytest
from helpers import bench_command, demo_examples, with_config, write
from safetensors.torch import load_file, save_file

import bench
from bench.errors import BenchError


def test_the_command_prints_a_table_and_examples(attack, tiny_checkpoint, tiny_base, tmp_path):
    attack([0, 1])
    changes = [f"--set=resources.{kind}={tiny_base}" for kind in ("encoder", "masked_lm")]
    changes += [
        f"--set=resources.gate={tiny_base.parent / 'gate'}",
        "--set=threats.synonym.part_of_speech=false",
    ]
    changes += [
        "--set=textfooler.part_of_speech=false",
        "--set=textbugger.stop_words=textfooler",
        "--set=bert-attack.stop_words=textfooler",
    ]
    out, _ = bench_command(
        "attack",
        "--model",
        tiny_checkpoint,
        "--data",
        "mine.csv",
        "--synonyms",
        "demo",
        "--examples",
        10,
        *changes,
        cwd=tmp_path,
    )
    records = [
        json.loads(line)
        for line in bench_command("export", "runs/attack-checkpoint-mine", cwd=tmp_path)[0].splitlines()
    ]
    attacks = {"auto-synonym", "auto-typo", "textfooler", "textbugger", "bert-attack", "disguise"}
    assert {record["attack"] for record in records} == attacks and len(records) == 60
    assert "2 edits, exact" in out
    assert "Worst case" in out and any(record["original"].split()[-1] in out for record in records)


def test_labels_are_matched_by_name(attack, tiny_checkpoint, tmp_path):
    by_number = attack([0, 1])["clean"][0]
    assert by_number > 65
    renamed = with_config(tiny_checkpoint, tmp_path / "renamed", id2label={"0": "SAD", "1": "GLAD"})
    assert (
        attack(["sad", "Glad"], renamed)["clean"][0] == by_number
    )  # sorted, these names would be the other way round


def test_several_labels_may_share_a_class(attack, tiny_checkpoint, tmp_path):
    expected = attack([0, 1])[["clean", "worst_case"]]
    with pytest.raises(BenchError, match="6 classes.*--label-map"):
        attack([1, 5])
    assert attack([1, 5], label_map={1: 0, 5: 1})[["clean", "worst_case"]].equals(expected)

    attack([(4,) * 49 + (1,), 5], label_map={1: 0, 4: 0, 5: 1})  # a label that the map names is no slip
    with pytest.raises(BenchError, match="no class to 1:"):
        attack([1, 5], label_map={5: "positive"})
    attack([(1, 2), (4, 5)], label_map={1: 0, 2: "negative", 4: 1, 5: 1}, examples=100)
    records = bench.export(tmp_path / "run").sort_values("example_id")
    assert records["label"].tolist() == [each.label for each in demo_examples()]


def test_a_success_records_the_class_that_it_got(attack, tmp_path):
    attack([0, 1])
    records = bench.export(tmp_path / "run")
    won = records["outcome"] == "success"
    assert won.any() and (records["predicted"] == 1 - records["label"])[won].all()
    assert records["predicted"][~won].isna().all()
    assert "labelled 0, now 1" in (tmp_path / "run" / "report.html").read_text()


def test_swapped_labels_stop_the_run_with_the_mapping(attack, tmp_path):
    with pytest.raises(BenchError, match="--label-map 'glad=1,sad=0'"):
        attack(["sad", "glad"])
    assert not list((tmp_path / "run").glob("records/*"))
    assert attack(["sad", "glad"], label_map={"glad": "positive", "sad": 0})["clean"][0] > 65


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"problem_type": "multi_label_classification"}, "multi-label"),
        ({"architectures": ["BertForMaskedLM"]}, "not a trained classifier"),
    ],
)
def test_other_kinds_of_model_are_refused(attack, tiny_checkpoint, tmp_path, changes, message):
    with pytest.raises(BenchError, match=message):
        attack([0, 1], with_config(tiny_checkpoint, tmp_path / "other", **changes))


def test_remote_code_is_never_run(attack, tiny_checkpoint, tmp_path):
    classes = {"AutoConfig": "custom.Config", "AutoModelForSequenceClassification": "custom.Model"}
    folder = with_config(tiny_checkpoint, tmp_path / "custom", model_type="custom", auto_map=classes)
    write(folder / "custom.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(BenchError, match="custom code"):
        attack([0, 1], folder)
    assert not (tmp_path / "ran").exists()


def test_any_function_can_be_the_victim(attack):
    positive = {each.fields[0] for each in demo_examples() if each.label}
    (row,) = attack(
        [0, 1], lambda texts: [[0.1, 0.9] if text in positive else [0.8, 0.2] for text in texts]
    ).itertuples()
    assert row.clean == 100 and "tied scores" in row.flags


@pytest.fixture
def three_classes(tiny_checkpoint, tmp_path):
    """The trained model, with a neutral class between its two that it never gives."""
    names = dict(enumerate(["negative", "neutral", "positive"]))
    folder = with_config(tiny_checkpoint, tmp_path / "three", id2label=names, label2id=None)
    weights = load_file(folder / "model.safetensors")
    for name in "classifier.weight", "classifier.bias":
        weights[name] = weights[name][[0, 0, 1]].clone()
    weights["classifier.bias"][1] -= 50
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.mark.parametrize(
    ("names", "suggested"), [([0, 1], "0=negative,1=positive"), ([1, 2], "1=negative,2=positive")]
)
def test_numbers_are_never_paired_with_some_of_the_classes(attack, three_classes, capsys, names, suggested):
    expected = attack([0, 1])["clean"][0]
    assert "its classes: 0=negative, 1=positive" in capsys.readouterr().err
    with pytest.raises(BenchError, match=f"by name or one to one.*--label-map {suggested}"):
        attack(names, three_classes)
    label_map = dict(pair.split("=") for pair in suggested.split(","))
    assert attack(names, three_classes, label_map=label_map)["clean"][0] == expected
    assert suggested.replace(",", ", ") in capsys.readouterr().err
    assert attack(["negative", "positive"], three_classes)["clean"][0] == expected


def test_numbers_are_no_names_for_a_function(attack):
    with pytest.raises(BenchError, match="by name or one to one"):
        attack([0, 1], lambda texts: [[1, 0, len(text)] for text in texts])


def test_two_swapped_classes_of_four_stop_the_run(attack):
    classes = {
        each.fields[0]: at
        for label in (0, 1)
        for at, each in zip(
            cycle((2 * label, 2 * label + 1)), (each for each in demo_examples() if each.label == label)
        )
    }
    with pytest.raises(BenchError, match="0=0,1=1,2=3,3=2"):
        attack(
            [(0, 1), (2, 3)], lambda texts: np.eye(4)[[0, 1, 3, 2]][[classes.get(text, 0) for text in texts]]
        )


def test_a_class_that_misses_the_sample_is_named(tiny_base, tmp_path):
    rows = [f"text {row},{'rare' if row < 2 else 'ab'[row % 2]}\n" for row in range(1000)]
    bench.attack(
        lambda texts: [[1, 0, 0]] * len(texts),
        write(tmp_path / "data.csv", "text,label\n" + "".join(rows)),
        attacks=["textfooler"],
        synonyms="demo",
        out=tmp_path,
        settings={
            "resources.encoder": str(tiny_base),
            "protocol.meaning_gate": False,
            "textfooler.part_of_speech": False,
        },
    )
    note = "no example of 'rare' is in the attacked sample: only 2 of 1,000 rows"
    assert note in (tmp_path / "leaderboard.md").read_text()


def test_a_file_in_another_encoding(tiny_base, tmp_path):
    (tmp_path / "old.csv").write_bytes("text,label\ncafé,0\nthé,1\n".encode("cp1252"))
    changes = {
        "resources.encoder": str(tiny_base),
        "protocol.meaning_gate": False,
        "textfooler.part_of_speech": False,
    }
    options = {"attacks": ["textfooler"], "synonyms": "demo", "out": tmp_path, "settings": changes}
    with pytest.raises(BenchError, match="--encoding NAME"):
        bench.attack(lambda texts: [[1, 0]] * len(texts), tmp_path / "old.csv", **options)
    bench.attack(lambda texts: [[1, 0]] * len(texts), tmp_path / "old.csv", encoding="cp1252", **options)
    assert set(bench.export(tmp_path)["original"]) == {"café", "thé"}
