"""Parity with the real TextAttack, and its recipes as attacks in a grid."""

import importlib.util
import os
import subprocess
import sys

import pytest
from bench.attacks._textattack_parts import import_textattack
from helpers import write

import bench
from bench.contract import check_plugin
from bench.data.catalog import DATASETS
from bench.data.load import load_dataset
from bench.models.finding import find_model
from bench.text import words_of
from benchmarks import sides, textattack_side

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("textattack"), reason="needs the textattack extra"
)


@pytest.fixture(scope="module")
def assets(shared_data, tiny_base):
    sources = {"synonyms": str(shared_data / "counter-fitted/neighbors.json.gz"), "masked_lm": str(tiny_base)}
    return sides.find_supplies(["synonyms", "tagger", "stop_words", "masked_lm"], sources, shared_data)


def examples_of(name, shared_data, count):
    return load_dataset(DATASETS[name], data_dir=shared_data, for_training=False).test[:count]


@pytest.mark.parametrize(("dataset", "count"), [("sst2", 12), ("demo", 12), ("mnli", 6)])
def test_textfooler_parity(assets, shared_data, dataset, count):
    victim = find_model("distilbert/distilbert-base-uncased-finetuned-sst-2-english").path
    examples = [each._replace(label=each.label % 2) for each in examples_of(dataset, shared_data, count)]
    work = sides.Work("textfooler", victim, examples, assets, DATASETS[dataset].text_columns)
    ours, theirs = sides.ours(work).records, textattack_side.textattack(work).records
    assert [{key: record[key] for key in theirs[0]} for record in ours] == theirs
    assert "success" in {record["outcome"] for record in ours}


def test_bert_attack_parity_on_words_of_one_piece(assets, tiny_checkpoint):
    train = load_dataset(DATASETS["demo"], data_dir=None, for_training=True).train
    examples = [each for each in train if all(word.isalpha() for word in words_of(each.fields[0]))][:20]
    work = sides.Work("bert-attack", tiny_checkpoint, examples, assets)
    ours, theirs = sides.ours(work).records, textattack_side.textattack(work).records
    assert (
        sum(map(sides.same_result, ours, theirs, strict=True)) >= 18
    )  # it also offers special tokens, and we do not


def test_textbugger_candidates_are_textattacks(assets):
    import numpy as np
    from bench.attacks.textbugger import typos

    recipe = textattack_side._recipe(
        sides.Work("textbugger", assets["encoder"].found.file.path, [], assets), True
    )
    for word in ["Wonderful", "it's", "odd", "4K", "well-made"]:
        kinds = recipe.transformation.transformations[:4]
        theirs = {typo for _ in range(150) for kind in kinds for typo in kind._get_replacement_words(word)}
        assert {typo for seed in range(150) for typo in typos(word, np.random.default_rng(seed))} == theirs


def test_words_are_textattacks(shared_data):
    split = import_textattack().shared.utils.words_from_text
    for name in ("ag_news", "imdb"):
        for (text,) in (example.fields for example in examples_of(name, shared_data, 200)):
            assert words_of(text) == split(text)


def test_recipes_run_in_a_grid(run_tiny, shared_data, tmp_path):
    attacks = ["textattack:deepwordbug", "textattack:textbugger", "textattack:iga", "textattack:a2t"]
    run = run_tiny(attacks=attacks, data_dir=shared_data, examples=6)
    records = bench.export(tmp_path / "run")
    assert not run.problems and records["note"].isna().all()
    assert "success" in set(records[records["attack"] == attacks[0]]["outcome"])
    assert (records["queries"] <= 50 * records["words"]).all()
    assert "encoder stands in" in (tmp_path / "run" / "leaderboard.md").read_text()


def test_a_users_own_attack_passes_the_contract(tmp_path):
    plugin = write(
        tmp_path / "own.py",
        """
        from bench import register_attack
        from bench.attacks.textattack import TextAttackRecipe

        @register_attack("own")
        class Own(TextAttackRecipe):
            def build(self, model_wrapper):
                import textattack as ta

                return ta.Attack(
                    ta.goal_functions.UntargetedClassification(model_wrapper),
                    [ta.constraints.pre_transformation.MaxWordIndexModification(9)],
                    ta.transformations.WordSwapRandomCharacterDeletion(),
                    ta.search_methods.GreedyWordSwapWIR("delete"),
                )
        """,
    )
    assert len(list(check_plugin("own", [plugin]))) == 6


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("deepwordbog", "did you mean 'deepwordbug'"),
        ("input-reduction", "not an untargeted"),
        ("pso", "TextAttack's server"),
    ],
)
def test_a_recipe_that_cannot_run_is_refused_before_training(run_tiny, tmp_path, recipe, cause):
    with pytest.raises(bench.BenchError, match=cause):
        run_tiny(attacks=[f"textattack:{recipe}"])
    assert not (tmp_path / "run" / "records").exists()


def test_importing_it_leaves_the_users_cache_alone(tmp_path):
    code = "from bench.attacks._textattack_parts import *\n"
    code += "print(import_textattack().shared.utils.path_in_cache('x'))"
    environment = os.environ | {"TA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == str(tmp_path / "x") and not list(tmp_path.iterdir())
