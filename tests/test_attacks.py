import asyncio
import itertools
import json
import math
import random
import shutil
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from bench.attacks._objective import Objective
from bench.attacks._splice import spellings, splice
from bench.attacks.bert_attack import best_combinations
from bench.attacks.textbugger import typos
from helpers import bench_command, outcomes, write
from torch.nn import functional as F

import bench
from bench.contract import check_plugin
from bench.engine.shard import attack_examples
from bench.engine.target import Target
from bench.jobs.attacking import AttackJob
from bench.jobs.base import with_built
from bench.jobs.workspace import Workspace
from bench.models.tokens import Encoded, Tokenizer
from bench.plugins.attack import ATTACKS
from bench.resources.builtin.lm import bigram_perplexity
from bench.threat.protocol import PROTOCOLS
from benchmarks.gbda import plain_losses

OWN_ATTACKS = [name for name in ATTACKS.built_in_modules() if name != "textattack"]


@pytest.mark.parametrize("name", OWN_ATTACKS)
def test_contract(name):
    assert len(list(check_plugin(name))) == 6


def test_results_do_not_depend_on_the_hash_seed(tiny_grid, tmp_path):
    for seed in "12":
        arguments = [
            "--grid",
            tiny_grid,
            "--attacks",
            ",".join(OWN_ATTACKS),
            "--workers",
            0,
            "--out",
            tmp_path / seed,
        ]
        bench_command("run", *arguments, PYTHONHASHSEED=seed, BENCH_HOME=tmp_path / f"home{seed}")
    assert outcomes(tmp_path / "1") == outcomes(tmp_path / "2")
    assert '"success"' in outcomes(tmp_path / "1")


def test_textbugger_makes_each_kind_of_typo():
    made = {typo for seed in range(50) for typo in typos("WoRDS", np.random.default_rng(seed))}
    spaces, deletions, swaps = {"W oRDS", "Wo RDS", "WoR DS"}, {"WRDS", "WoDS", "WoRS"}, {"WRoDS", "WoDRS"}
    assert made == spaces | deletions | swaps | {"W\u043eRDS"}
    assert typos("OK", np.random.default_rng(0)) == []


@pytest.mark.parametrize("seed", range(20))
def test_the_beam_finds_what_brute_force_finds(seed):
    rng = random.Random(seed)
    count = rng.randint(1, 9)
    positions = [
        list(zip("abcdef", sorted((-rng.expovariate(1) for _ in range(6)), reverse=True), strict=True))
        for _ in range(rng.randint(1, 4))
    ]
    everything = sorted(itertools.product(*positions), key=lambda pieces: -sum(score for _, score in pieces))
    assert best_combinations(positions, count) == [
        tuple(token for token, _ in each) for each in everything[:count]
    ]


@pytest.mark.parametrize(
    ("architecture", "token", "at", "expected"),
    [
        ("bert", "good", 2, "The  good,\tit's DULL"),
        ("bert", "##s", 2, "Thes,\tit's DULL"),
        ("bert", "and", 5, "The  Film,\tit and s DULL"),
        ("gpt2", "Ġand", 0, "and  Film,\tit's DULL"),
    ],
)
def test_tokens_are_spliced_in_by_offset(bases, architecture, token, at, expected):
    tokenizer, text = Tokenizer(bases[architecture], 32), ("The  Film,\tit's DULL",)
    written = spellings(tokenizer.hf, len(tokenizer.hf))
    assert splice(text, [(tokenizer.with_offsets(text)[1][at], written[tokenizer.vocabulary[token]])]) == (
        expected,
    )
    assert not any(written[special] for special in tokenizer.hf.all_special_ids)


def gbda_job(run):
    node = next(node for node in run.plan.nodes if isinstance(node.job, AttackJob))
    return node.job, node.job.arena(Workspace(), node.upstream), with_built(node.job.supplies, node.upstream)


@pytest.mark.parametrize("top_tokens", ["none", 16])
def test_gbda_losses_and_gradients_match_a_plain_computation(run_tiny, tiny_checkpoint, top_tokens):
    changes = {
        "gbda.top_tokens": top_tokens,
        "grid.defenses": [{"name": "given", "checkpoint": str(tiny_checkpoint)}],
    }
    job, arena, assets = gbda_job(
        run_tiny(attacks=["gbda"], examples=3, protocol="literature", settings=changes)
    )
    targets = [Target(arena, example, arena.limits(example.fields)) for example in job.shard.examples]
    objective, group = Objective(job.attack, targets[0]), []
    for target in targets:
        length = len(target.model.tokenizer.encode([target.text.fields])[0].ids)
        each = objective.start(target, list(range(1, length - 1)), [False, *[True] * (length - 2), False])
        group.append((each, (each.noisy_logits(2) / 3).softmax(-1)))
    found = objective.losses(group)
    kinds = (
        transformers.AutoModelForSequenceClassification,
        transformers.AutoModelForCausalLM,
        transformers.AutoModel,
    )
    folders = tiny_checkpoint, assets["lm"].found.file.path, assets["encoder"].found.file.path
    models = [kind.from_pretrained(folder).eval() for kind, folder in zip(kinds, folders, strict=True)]
    for (each, soft), ours in zip(group, found.split(2), strict=True):
        dense = F.one_hot(each.ids, len(objective.idf)).float().repeat(2, 1, 1)
        dense[:, 1:-1] = (
            soft
            if each.support is None
            else torch.zeros_like(dense[:, 1:-1]).scatter(2, each.support.expand(2, -1, -1), soft)
        )
        expected = plain_losses(models, each.ids, dense, each.label, objective.idf, job.attack)
        torch.testing.assert_close(ours, expected, atol=1e-3, rtol=1e-4)
        slopes = [
            torch.autograd.grad(loss.sum(), each.logits, retain_graph=True)[0] for loss in (ours, expected)
        ]
        torch.testing.assert_close(*slopes, atol=1e-4, rtol=1e-2)


def test_gbda_keeps_each_pass_within_its_tokens(run_tiny, monkeypatch):
    job, arena, _ = gbda_job(
        run_tiny(attacks=["gbda"], examples=2, settings={"gbda.soft_samples": 10, "gbda.steps": 1})
    )
    sizes, losses = [], Objective.losses

    def counted(self, group):
        sizes.append(sum(len(soft) for _, soft in group) * max(len(each.ids) for each, _ in group))
        if sizes[-1] > 300:
            raise torch.OutOfMemoryError
        return losses(self, group)

    monkeypatch.setattr(Objective, "losses", counted)
    text = ("good film " * 200,)
    (record,) = attack_examples(
        arena, job.attack, [bench.Example(0, text, int(arena.victim.logits([text]).argmax()))]
    )
    assert record.outcome != "error" and sizes == [512] + [256] * 5


def test_gbda_transfers_to_a_plain_function_and_is_otherwise_not_applicable(
    tiny_checkpoint, tiny_base, tmp_path
):
    model = bench.Classifier.from_checkpoint(tiny_checkpoint, 64, "cpu").freeze()
    changes = {
        "resources.encoder": str(tiny_base),
        "protocol.meaning_gate": False,
        "resources.lm_must_beat_bigram": False,
        "resources.lm_epochs": 1,
    }
    changes |= {
        "gbda.steps": 25,
        "gbda.learning_rate": 1.0,
        "gbda.soft_samples": 2,
        "gbda.similarity_weight": 1,
    }
    for source, expected in [("none", {"not_applicable"}), (str(tiny_checkpoint), {"success", "failed"})]:
        bench.attack(
            lambda texts: model.logits([(text,) for text in texts]),
            "demo",
            attacks=["gbda"],
            examples=8,
            protocol="literature",
            out=tmp_path,
            settings=changes | {"gbda.transfer_from": source},
        )
        found = set(bench.export(tmp_path)["outcome"]) - {"skipped"}
        assert found <= expected and found - {"failed"}


def test_a_language_model_must_be_causal_and_have_the_very_tokens(run_tiny, bases, tmp_path):
    with pytest.raises(bench.BenchError, match="not a causal language model"):
        run_tiny(attacks=["gbda"], lm=bases["bert"])
    shutil.copytree(bases["gpt2"], tmp_path / "lm", ignore=shutil.ignore_patterns("tokenizer.json"))
    tokens = transformers.AutoTokenizer.from_pretrained(bases["gpt2"]).get_vocab()
    tokens["a"], tokens["b"] = tokens["b"], tokens["a"]
    write(tmp_path / "lm" / "vocab.json", json.dumps(tokens))
    with pytest.raises(bench.BenchError, match="has other tokens"):
        run_tiny(model=bases["gpt2"], attacks=["gbda"], lm=tmp_path / "lm")


def test_a_language_model_that_loses_to_a_bigram_is_refused(run_tiny, tmp_path):
    corpus = write(
        tmp_path / "corpus.txt", "".join(f"the film was good and the food was bad {n}\n" for n in range(40))
    )
    run = run_tiny(attacks=["gbda"], lm_corpus=corpus, settings={"resources.lm_must_beat_bigram": True})
    assert "does not beat a bigram" in run.problems[0]


def test_the_bigram_baseline_is_a_distribution():
    rows = [Encoded(tuple(random.Random(seed).choices(range(6), k=8)), ()) for seed in range(5)]
    for first in (0, 7):
        assert math.fsum(
            1 / bigram_perplexity(rows, [Encoded((first, second), ())], 8) for second in range(8)
        ) == pytest.approx(1)


@pytest.mark.parametrize(("protocol", "kept"), [("standard", ["fine"]), ("literature", ["like", "fine"])])
def test_bert_attack_drops_unrelated_guesses_only_beside_the_gate(protocol, kept):
    target = mock.Mock(protocol=PROTOCOLS[protocol])
    target.predict_pieces = mock.AsyncMock(return_value=[[("like", -1.0), ("fine", -2.0)]])
    target.similarities = mock.AsyncMock(return_value=[0.39, 0.41])
    target.resources.masked_lm.spell = "".join
    text = mock.Mock(words=["great"])
    assert asyncio.run(ATTACKS.get("bert-attack")().replacements(target, text, 0)) == kept
