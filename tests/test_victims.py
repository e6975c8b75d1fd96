"""Every kind of victim, against the checkpoint or the library that it stands on."""

import json
import shutil

import numpy as np
import pandas as pd
import peft
import pytest
import torch
import transformers
from helpers import ROOT, demo_examples, jobs_run, with_config, write
from safetensors.torch import load_file, save_file
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import bench
from bench.assets import Asset
from bench.errors import BenchError
from bench.victims.prompted import Prompted
from bench.victims.reading import Reading, parse
from bench.victims.source import FORMS

TEXTS = [each.fields[0] for each in demo_examples()]
TYPOS = {"attacks": ["auto-typo"], "examples": 12}


def proofs(folder):
    return bench.export(folder)[["original", "correct", "safe_edits"]].to_dict("list")


@pytest.fixture(scope="module")
def logits(tiny_checkpoint):
    return bench.Classifier.from_checkpoint(tiny_checkpoint, 512, "cpu").freeze().logits


@pytest.fixture(scope="module")
def heads(tiny_checkpoint, tmp_path_factory):
    """The tiny model's log-odds as the only output of one model, and as one of another's three."""
    root = tmp_path_factory.mktemp("heads")
    for name, outputs, factors in (
        ("one", ["LABEL_0"], [1.0]),
        ("many", ["rude", "glad", "long"], [-3.0, 1.0, 2.0]),
    ):
        kind = {"problem_type": "multi_label_classification" if name == "many" else None}
        folder = with_config(
            tiny_checkpoint, root / name, id2label=dict(enumerate(outputs)), label2id=None, **kind
        )
        weights = load_file(folder / "model.safetensors")
        for part in "classifier.weight", "classifier.bias":
            weights[part] = torch.stack([each * (weights[part][1] - weights[part][0]) for each in factors])
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return root


def test_every_form_of_one_model_gives_the_same_proofs(attack, tiny_checkpoint, heads, logits, tmp_path):
    def odds(texts):
        return np.diff(logits([(each,) for each in texts]))[:, 0]

    hf = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_checkpoint)
    adapted = peft.get_peft_model(
        transformers.AutoModelForSequenceClassification.from_pretrained(tiny_checkpoint),
        peft.LoraConfig(target_modules=["query"]),
    )
    victims = {
        "checkpoint": tiny_checkpoint,
        "one logit": heads / "one",
        "loaded": hf,
        "adapted": (adapted, transformers.AutoTokenizer.from_pretrained(tiny_checkpoint)),
        "pipeline": transformers.pipeline("text-classification", str(tiny_checkpoint)),
        "one score": lambda texts: expit(odds(texts)),
        "frame": lambda texts: pd.DataFrame({"b": expit(odds(texts)), "a": expit(-odds(texts))}),
        "top label": lambda texts: [{"label": "ab"[int(x > 0)], "score": expit(abs(x))} for x in odds(texts)],
        "labels": lambda texts: np.where(odds(texts) > 0, "pos", "neg"),
        "bare labels": lambda texts: [[{"label": "ab"[int(x > 0)]}] for x in odds(texts)],
        "booleans": lambda texts: odds(texts) > 0,
    }
    attack([0, 1], victims, settings=attack.settings | {"auto-typo.beam": 0}, **TYPOS)
    found = {
        name: own["safe_edits"].tolist() for name, own in bench.export(tmp_path / "run").groupby("defense")
    }
    assert found == dict.fromkeys(victims, found["checkpoint"]) and set(found["checkpoint"]) == {0, 1}


def test_one_head_of_a_multi_label_model(attack, heads, tmp_path):
    attack([0, 1], **TYPOS)
    expected = proofs(tmp_path / "run")
    for victim in heads / "many", transformers.pipeline("text-classification", str(heads / "many")):
        with pytest.raises(BenchError, match="multi-label.*--head"):
            attack([0, 1], victim)
        with pytest.raises(BenchError, match="head.* 'gald'.*glad"):
            attack([0, 1], victim, head="gald")
        attack(["sad", "glad"], victim, head="glad", **TYPOS, out=tmp_path / "head")
        assert proofs(tmp_path / "head") == expected
    attack([0, 1], heads / "many", head="glad", **TYPOS)
    assert not bench.verify(tmp_path / "run")["problems"].sum()


@pytest.mark.parametrize(
    "answers",
    [
        [[0.9, 0.8], [0.1, 0.3]],
        [[0.1, 0.2, 0.1], [0.0, 0.3, 0.1]],
        [{"label": "toxic", "score": 0.01}, {"label": "toxic", "score": 0.9}],
        [{"label": "toxic", "score": 0.01}, {"label": "rude", "score": 0.9}],
    ],
)
def test_independent_sigmoids_are_one_class_of_several_only_if_asked(answers):
    with pytest.raises(BenchError, match="--head"):
        Reading.of("it", parse(answers, 2), None)
    assert Reading.of("it", parse(answers, 2), "argmax").form in ("rows", "top")


def test_a_label_that_was_not_seen_before_is_a_class_of_its_own():
    for first, later in (
        (["a", "b"], ["c"]),
        ([{"label": "a", "score": 0.9}] * 2, [{"label": "c", "score": 0.4}]),
    ):
        reading = Reading.of("it", parse(first, 2), None)
        assert reading.logits(parse(later, 1)).argmax() == len(reading.classes)


@pytest.mark.parametrize("classifier", [LogisticRegression(), LinearSVC()])
def test_a_scikit_learn_pipeline_with_scores_and_with_labels(attack, classifier):
    rows = pd.read_json(ROOT / "bench/data/demo/train.jsonl", lines=True)
    pipeline = make_pipeline(TfidfVectorizer(), classifier).fit(
        rows["text"], rows["label"].map({0: "bad", 1: "good"})
    )
    changes = attack.settings | {"threats.synonym.part_of_speech": False, "texthacker.queries": 300}
    changes |= {"grid.attacks": ["auto-synonym", "textfooler"]}
    options = {"attacks": None, "examples": 40, "settings": changes}
    scores, labels = (
        attack(["bad", "good"], each, **options).iloc[0] for each in (pipeline, pipeline.predict)
    )
    assert (
        "texthacker_status" in labels
        and "textfooler_status" not in labels
        and "texthacker_status" not in scores
    )
    assert labels["texthacker_status"] == labels["auto-synonym_status"] == "complete"
    assert labels["synonym_proved_1"] == scores["synonym_proved_1"] < labels["clean"]
    assert labels["synonym_unbroken_all"] == pytest.approx(scores["synonym_unbroken_all"], abs=10)
    assert labels["texthacker_accuracy"] < labels["clean"]


def test_texthacker_finds_the_two_swaps_that_matter(attack, tmp_path):
    words = [f"word{letter}" for letter in "abcdefghijklmnopqrst"]
    table = write(
        tmp_path / "table.json", str({each: [each + "x", each + "y"] for each in words}).replace("'", '"')
    )
    data = write(tmp_path / "one.csv", f"text,label\n{' '.join(w.capitalize() for w in words)},1\n")
    changes = attack.settings | {"threats.synonym.part_of_speech": False}

    def victim(texts):
        return [not ("Wordcx" in each and "Wordmy" in each) for each in texts]

    bench.attack(victim, data, attacks=["texthacker"], synonyms=table, settings=changes, out=tmp_path)
    (record,) = bench.export(tmp_path).itertuples()
    assert (record.outcome, record.words_changed, record.queries) == ("success", 2, 2001)


def test_a_file_runs_on_ray_and_is_reused_until_it_answers_otherwise(attack, tmp_path, capsys):
    write(tmp_path / "words_kept.py", "WORD = 'the'\n")
    code = """
    import os, pathlib
    from words_kept import WORD
    weight = float((pathlib.Path(__file__).parent / "weight.txt").read_text())
    def score(texts):
        (pathlib.Path(__file__).parent / f"pid-{os.getpid()}").touch()
        return [[0, weight * len(each) + each.count(WORD) + 1.5] for each in texts]
    """
    victim = f"{write(tmp_path / 'victim.py', code)}:score"
    counts = []
    for weight, workers in (1, 1), (1, 0), (2, 0):
        write(tmp_path / "weight.txt", str(weight))
        attack([0, 1], victim, workers=workers, examples=3)
        counts.append(jobs_run(capsys))
    assert counts == [2, 0, 2] and len(list(tmp_path.glob("pid-*"))) == 2


def test_two_files_keep_their_own_neighbours(attack, tmp_path):
    for version, answer in ("old", "[1, 0]"), ("new", "[0, 1]"):
        write(tmp_path / version / "scorer.py", f"ANSWER = {answer}")
        write(
            tmp_path / version / "serve.py",
            "def f(texts):\n  from scorer import ANSWER\n  return [ANSWER] * len(texts)",
        )
    victims = [f"{each}={tmp_path / each / 'serve.py'}:f" for each in ("old", "new")]
    table = attack([0, 1], victims, evade=1, attacks=["disguise"], examples=2)
    assert table.set_index("defense")["clean"].to_dict() == {"old": 0, "new": 100}


def test_a_head_for_another_model_leaves_a_softmax_alone(attack, tiny_checkpoint, tmp_path):
    silent = with_config(tiny_checkpoint, tmp_path / "silent", problem_type=None)
    attack([0, 1], silent, head="positive", examples=1)
    assert json.loads((tmp_path / "run" / "run.json").read_text())["rows"][0]["victim"]["head"] is None


@pytest.fixture(scope="module")
def language_models(bases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lms")
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(bases["bart"])
    shutil.copytree(bases["bart"], folder / "seq2seq")
    transformers.BartForConditionalGeneration(config).save_pretrained(folder / "seq2seq")
    shutil.copytree(bases["gpt2"], folder / "causal")
    return folder


@pytest.mark.parametrize("kind", ["causal", "seq2seq"])
def test_a_prompted_model_is_scored_on_its_label_words(language_models, kind):
    folder, words = language_models / kind, ("dull", "good", "quite unheard-of")
    source = Prompted(Asset.of_folder(kind, folder), "Review: {text} {x}\nIt is", ("sentence",), words)
    found = source.open(lambda asset: asset.path, "cpu", 128)(TEXTS[:5])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    auto = transformers.AutoModelForCausalLM if kind == "causal" else transformers.AutoModelForSeq2SeqLM
    hf = auto.from_pretrained(folder).eval()
    for text, scores in zip(TEXTS, found, strict=False):
        prompt = tokenizer.encode(f"Review: {text} {{x}}\nIt is")
        for word, score in scores.items():
            answer = tokenizer.encode(" " * (kind == "causal") + word, add_special_tokens=False)
            inputs, labels = (
                (prompt + answer, [-100] * len(prompt) + answer) if kind == "causal" else (prompt, answer)
            )
            loss = hf(input_ids=torch.tensor([inputs]), labels=torch.tensor([labels])).loss
            assert score == pytest.approx(-loss.item() * len(answer), abs=1e-3)
    assert source.open(lambda asset: asset.path, "cpu", 5000)(["word " * 3000])[0]["dull"] < 0


def test_a_prompted_model_reaches_a_report(attack, language_models, tmp_path):
    model, prompt = language_models / "causal", write(tmp_path / "prompt.txt", "{text} It is")
    with pytest.raises(BenchError, match="--prompt"):
        attack([0, 1], model)
    with pytest.raises(BenchError, match="--label-map 0=No,1=Yes"):
        attack([0, 1], model, prompt=prompt)
    with pytest.raises(BenchError, match="must have {text}"):
        attack(["dull", "good"], model, prompt=write(tmp_path / "empty.txt", "It is"))
    table = attack([0, 1], model, prompt=prompt, label_map={0: "dull", 1: "good"}, examples=6)
    assert table["textfooler_status"][0] == "complete" and table["errors"][0] == 0


@pytest.mark.parametrize(
    "victim",
    [
        None,
        3,
        {},
        [],
        object(),
        dict,
        torch.nn.Linear(2, 2),
        "",
        "data.pkl:model",
        "missing.py:f",
        "ftp://host/x",
        __file__,
    ]
    + [
        lambda texts: None,
        lambda texts: [[[1]]] * len(texts),
        lambda: 1,
        LogisticRegression(),
        "no/such/folder",
    ],
)
def test_anything_else_gets_one_line_with_the_accepted_forms(attack, victim):
    with pytest.raises(BenchError) as refusal:
        attack([0, 1], victim)
    assert FORMS in str(refusal.value) and "\n" not in str(refusal.value)


def test_a_defense_stands_in_front_of_a_function_too(attack, tmp_path):
    def victim(texts):
        return [each.isascii() for each in texts]

    attack([1, 1], victim, attacks=["disguise"], defenses=["normalize"], examples=3, evade=1)
    raw, defended = (own for _, own in bench.export(tmp_path / "run").groupby("defense"))
    assert {each["full-width letters"] for each in raw["findings"]} == {"got through"}
    assert {each["full-width letters"] for each in defended["findings"]} == {"caught"}
    with pytest.raises(BenchError, match="ranmask needs a checkpoint"):
        attack([0, 1], victim, defenses=["ranmask"])
