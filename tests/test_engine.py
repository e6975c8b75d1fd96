import asyncio
import dataclasses

import numpy as np
import pytest
import torch
import transformers
from bench.attacks.textfooler import TextFooler
from helpers import demo_examples

import bench
from bench.engine.arena import Arena
from bench.engine.merging import merged, run_merged
from bench.engine.shard import attack_examples
from bench.example import Example
from bench.threat.protocol import PROTOCOLS
from bench.victims.victim import Victim

WORDS_ONLY = dataclasses.replace(PROTOCOLS["standard"], min_similarity=None)
TEXTFOOLER = TextFooler(part_of_speech=False)
EXAMPLE = Example(0, ("this is a good film that we liked a lot",), 1)


def counts_good(texts):
    return [[0.5, text.split().count("good")] for text in texts]


def arena_of(function, resources, protocol=WORDS_ONLY):
    return Arena(Victim.of_function(function, [EXAMPLE.fields]), protocol, resources)


class Claims(bench.Attack):
    text: object

    async def run(self, target):
        return self.text


def test_requests_are_merged_and_one_failure_spares_the_rest():
    calls = []

    def invert(numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    async def search(number):
        return await merged(invert, [number, 4])

    results = dict(run_merged([(number, search(number), 0) for number in (1, 0, 2)], 8, 0))
    assert calls[0] == [1, 4, 0, 4, 2, 4]
    assert (results[1], results[2], type(results[0])) == ([1, 0.25], [0.5, 0.25], ZeroDivisionError)


@pytest.mark.parametrize(
    ("claim", "outcome", "note"),
    [
        ("this is a fine film that we liked a lot", "success", None),
        ("this is a good movie that we liked a lot", "failed", None),
        ("what an utterly awful film , we hated it", "failed", "too many words were changed"),
        ("this is a not film that we liked a lot", "failed", "a negation was added or removed"),
        (None, "failed", None),
    ],
)
def test_the_referee_overrules_false_and_unlawful_claims(resources, claim, outcome, note):
    (record,) = attack_examples(arena_of(counts_good, resources), Claims(text=claim), [EXAMPLE])
    assert (record.outcome, record.note) == (outcome, note)


def test_the_referee_checks_similarity(resources):
    strict = dataclasses.replace(WORDS_ONLY, min_similarity=0.9999)
    claim = Claims(text="this is a fine film that we liked a lot")
    assert "similar" in attack_examples(arena_of(counts_good, resources, strict), claim, [EXAMPLE])[0].note


def test_a_flip_that_breaks_the_limits_is_passed_over(resources):
    def victim(texts):
        return [[2 * ("never" in text) + 1.5 * ("movie" in text), 1] for text in texts]

    arena = arena_of(victim, dataclasses.replace(resources))
    arena.resources.synonyms = {"good": ["never"], "film": ["movie"]}
    (record,) = attack_examples(arena, TEXTFOOLER, [EXAMPLE])
    assert (record.outcome, record.adversarial) == (
        "success",
        "this is a good movie that we liked a lot",
    )


@pytest.mark.parametrize("budget", [1, 5, 100])
def test_a_greedy_plugin_cannot_overspend(resources, budget):
    seen = set()

    class Endless(bench.Attack):
        async def run(self, target):
            while True:
                await target.query([f"good {target.rng.random()}" for _ in range(7)])

    arena = arena_of(
        lambda texts: seen.update(texts) or counts_good(texts),
        resources,
        dataclasses.replace(WORDS_ONLY, max_queries=budget),
    )
    (record,) = attack_examples(arena, Endless(), [EXAMPLE])
    assert (record.outcome, record.queries, record.out_of_queries, len(seen)) == (
        "failed",
        budget,
        True,
        budget,
    )


def test_an_exception_marks_one_example_and_keeps_the_rest(resources):
    def victim(texts):
        return [
            [np.nan, 0] if "poison" in text else row
            for text, row in zip(texts, counts_good(texts), strict=True)
        ]

    class Flaky(TextFooler):
        async def run(self, target):
            if target.id == 2:
                raise ValueError("boom")
            if target.id == 3:
                await asyncio.sleep(0)
            return await super().run(target)

    examples = [EXAMPLE, Example(1, ("poison",), 1), EXAMPLE._replace(id=2), EXAMPLE._replace(id=3)]
    records = attack_examples(arena_of(victim, resources), Flaky(part_of_speech=False), examples)
    assert [record.outcome for record in records] == ["success", "error", "error", "error"]
    assert "finite" in records[1].note and "boom" in records[2].note and "asyncio" in records[3].note


@pytest.fixture(scope="module")
def model(tiny_checkpoint):
    return bench.Classifier.from_checkpoint(tiny_checkpoint, 16, "cpu").freeze()


def model_arena(model, resources, precision="float32"):
    return Arena(Victim.of_model(model, bench.Defense(), [EXAMPLE.fields], precision), WORDS_ONLY, resources)


def essentials(records):
    return [(record.outcome, record.adversarial, record.queries) for record in records]


def test_batching_changes_no_result(model, resources):
    together, alone = (
        attack_examples(model_arena(model, resources), TEXTFOOLER, demo_examples()[:40], width)
        for width in (64, 1)
    )
    assert essentials(together) == essentials(alone)


def test_under_literature_edits_past_truncation_cost_queries_but_no_pass(model, resources, monkeypatch):
    arena, rows, logits_of = model_arena(model, resources), [], model.logits_of
    text = ("the " * 20 + "good film " * 20,)
    example = Example(0, text, int(model.logits([text]).argmax()))
    assert not arena.victim.is_random
    arena.protocol = PROTOCOLS["literature"]
    monkeypatch.setattr(model, "logits_of", lambda batch: rows.extend(batch) or logits_of(batch))
    (record,) = attack_examples(arena, TextFooler(part_of_speech=False, min_similarity=-1), [example])
    assert record.queries > 100 and len(rows) == 2  # the referee's clean verdict, and the search's


def test_probabilities_and_logits_give_the_same_attack(model, resources):
    def logits(texts):
        return model.logits([(text,) for text in texts]).astype(float)

    def probabilities(texts):
        return np.exp(logits(texts)) / np.exp(logits(texts)).sum(1, keepdims=True)

    first, second = (
        attack_examples(arena_of(each, resources), TEXTFOOLER, demo_examples()[:20])
        for each in (logits, probabilities)
    )
    assert [record.outcome for record in first] == [record.outcome for record in second]


def test_a_lucky_draw_is_no_success(resources):
    rng = np.random.default_rng(0)

    class Patient(bench.Attack):
        async def run(self, target):
            for _ in range(40):
                await target.query([target.text])
            return target.text.replace(0, "that")

    # One draw in ten is wrong, whatever the text.
    arena = arena_of(lambda texts: [[rng.normal(), 1.3] for _ in texts], resources)
    records = attack_examples(arena, Patient(), [EXAMPLE._replace(id=index) for index in range(30)])
    assert arena.victim.is_random and {record.outcome for record in records} == {"failed"}


def test_gradients_come_in_batches_and_match_the_library(model, resources, tiny_checkpoint, monkeypatch):
    found, calls, word_gradients = {}, [], model.word_gradients
    monkeypatch.setattr(model, "word_gradients", lambda *given: calls.append(1) or word_gradients(*given))

    class Asks(bench.Attack):
        async def run(self, target):
            found[target.id] = target, *await target.gradients([target.text.replace(1, "zzq")])

    records = attack_examples(model_arena(model, resources), Asks(), demo_examples()[:8])
    assert len(calls) == 1 and len(found) > 4 and {record.queries for record in records} == {1}
    hf = transformers.AutoModelForSequenceClassification.from_pretrained(tiny_checkpoint).eval()
    for target, gradient in found.values():
        words = hf.get_input_embeddings()(torch.tensor([gradient.ids])).detach().requires_grad_()
        logits = hf(inputs_embeds=words).logits[0]
        (expected,) = torch.autograd.grad(logits[1 - target.label] - logits[target.label], words)
        np.testing.assert_allclose(gradient.slopes, expected[0], atol=1e-4, rtol=1e-3)
        tokens = model.tokenizer.hf.convert_ids_to_tokens(gradient.ids)
        assert [token for token, word in zip(tokens, gradient.words, strict=True) if word == 1] == [
            "z",
            "##z",
            "##q",
        ]
        assert all(
            word is None
            for token, word in zip(tokens, gradient.words, strict=True)
            if token in ("[CLS]", ",", ".")
        )
