"""The exact searches, against a brute force that shares none of their code."""

import dataclasses
import math
import zlib
from itertools import combinations, product

import numpy as np
import pytest
from bench.attacks.auto_synonym import AutoSynonym
from bench.attacks.auto_typo import AutoTypo
from helpers import demo_examples, write

import bench
from bench import seeds, store
from bench.engine.arena import Arena
from bench.engine.shard import attack_examples
from bench.example import Example
from bench.records.json_file import MANIFEST, as_json, read_json
from bench.records.shards import result_path
from bench.threat.builtin.synonym import Synonym
from bench.threat.protocol import PROTOCOLS
from bench.victims.victim import VERDICT_DRAWS, Victim

TABLE = {
    "film": ["movie", "picture", "reel"],
    "good": ["fine", "decent"],
    "story": ["tale", "plot", "yarn"],
    "cast": ["actors"],
    "long": ["lengthy", "extended"],
    "music": ["score", "tunes"],
}
OTHERS = ["the", "and", "house", "Was", ","]
KEYS = {"i": "uojk", "l": "kop", "o": "ipkl", "a": "qwsz", "s": "adwezx", "n": "bmhj"}


def search(resources, victim, examples, attack=None, protocol=PROTOCOLS["standard"], **facts):
    resources = dataclasses.replace(resources)
    resources.synonyms = TABLE
    victim = Victim.of_function(victim, [each.fields for each in examples])
    arena = Arena(victim, protocol, resources, threats={"synonym": Synonym(part_of_speech=False)}, **facts)
    return attack_examples(arena, attack or AutoSynonym(), examples)


def rugged(texts):
    """A sum over words, and a term for the whole text that no beam can foresee."""

    def noise(text):
        return zlib.crc32(text.encode()) / 2**32 - 0.5

    texts = [text if isinstance(text, str) else " | ".join(text) for text in texts]
    return np.array([[0, 1.6 + sum(map(noise, text.split())) + 2 * noise(text)] for text in texts])


def sentences(seed, count=40):
    rng = np.random.default_rng(seed)
    texts = (" ".join(rng.choice([*TABLE, *OTHERS], rng.integers(1, 13))) for _ in range(count))
    return [Example(at, (text,), 1) for at, text in enumerate(texts)]


def fewest_by_brute_force(victim, text, options, most):
    words = text.split()
    most = min(most, math.ceil(3 * sum(word != "," for word in words) / 10))
    for size in range(1, most + 1):
        for places in combinations(range(len(words)), size):
            for chosen in product(*(options(words[at]) for at in places)):
                swapped = dict(zip(places, chosen, strict=True))
                if np.argmax(victim([" ".join(swapped.get(at, w) for at, w in enumerate(words))])) == 0:
                    return size
    return math.inf


def assert_exact(records, victim, options, depth):
    seen = set()
    for record in (each for each in records if each.correct):
        fewest = fewest_by_brute_force(victim, record.original, options, depth)
        seen.add(fewest)
        assert record.safe_edits == min(fewest - 1, depth), record
        found = record.words_changed if record.outcome == "success" else math.inf
        assert found == fewest if fewest <= depth else found > depth, record
        assert record.note is None
    return seen


@pytest.mark.parametrize(("seed", "depth"), [(0, 1), (1, 2), (2, 2), (3, 3)])
def test_swaps_equal_a_brute_force(resources, seed, depth):
    records = search(resources, rugged, sentences(seed), AutoSynonym(exact_edits=depth))
    assert assert_exact(records, rugged, lambda word: TABLE.get(word, []), depth) >= {
        1,
        min(2, depth),
        math.inf,
    }


@pytest.mark.parametrize("depth", [1, 2])
def test_typos_equal_a_brute_force(resources, depth):
    def slips(word):
        if len(word) < 4:
            return []
        a, b, c, d = word
        made = {a + c + d, a + b + d, a + b + b + c + d, a + b + c + c + d, a + c + b + d}
        made |= {a + key + c + d for key in KEYS[b]} | {a + b + key + d for key in KEYS[c]}
        return [each for each in made if each not in resources.dictionary]

    def victim(texts):
        return rugged(texts) + [0, 0.4]

    rng = np.random.default_rng(depth)
    texts = [" ".join(rng.choice(["film", "cast", "long", "the", "a"], 5)) for _ in range(30)]
    examples = [Example(at, (text,), 1) for at, text in enumerate(texts)]
    assert {1, math.inf} <= assert_exact(
        search(resources, victim, examples, AutoTypo(exact_edits=depth)), victim, slips, depth
    )


@pytest.mark.parametrize("is_planted", [True, False])
def test_a_hidden_pair_is_found_and_its_absence_is_proved(resources, is_planted):
    def victim(texts):
        return [[1, 0] if is_planted and "yarn" in text and "tunes" in text else [0, 1] for text in texts]

    example = Example(0, ("the good film and the long story and the cast and the music",), 1)
    (record,) = search(resources, victim, [example], AutoSynonym(beam=1, shortlist=1))
    expected = ("success", 1, 2) if is_planted else ("failed", 2, record.words_changed)
    assert (record.outcome, record.safe_edits, record.words_changed) == expected


@pytest.mark.parametrize(
    "mask", [lambda x: 100 * x, lambda x: np.sign(x) * np.ceil(np.abs(x)), lambda x: np.eye(2)[x.argmax(1)]]
)
@pytest.mark.parametrize("attack", [AutoSynonym(), AutoTypo()], ids=["synonym", "typo"])
def test_no_masking_of_scores_moves_a_proof(resources, mask, attack):
    plain = search(resources, rugged, sentences(5), attack)
    masked = search(resources, lambda texts: mask(rugged(texts)), sentences(5), attack)
    assert [each.safe_edits for each in masked] == [each.safe_edits for each in plain]
    assert len({each.safe_edits for each in plain}) > 1


def test_only_the_open_text_of_a_pair_is_edited(resources):
    examples = [each._replace(fields=("good film", *each.fields)) for each in sentences(6)]
    records = search(resources, rugged, examples, columns=("a", "b"), editable=1)
    for record in records:
        record.original = record.original[1]
        assert record.adversarial is None or record.adversarial[0] == "good film"
    victim = lambda texts: rugged([["good film", text] for text in texts])  # noqa: E731
    assert len(assert_exact(records, victim, lambda word: TABLE.get(word, []), 2)) == 3


def test_what_a_budget_leaves_untried_is_not_proved(resources):
    example, never = Example(0, ("the good film and the long story",), 1), lambda texts: [[0, 1]] * len(texts)
    proofs = [
        search(resources, never, [example], AutoSynonym(max_texts=n))[0].safe_edits for n in (9, 10, 37)
    ]
    assert proofs == [0, 1, 2]  # there are 10 single swaps and 37 pairs
    for budget, expected in (10, 0), (11, 1), (47, 1), (48, 2):
        protocol = dataclasses.replace(PROTOCOLS["standard"], max_queries=budget)
        assert search(resources, never, [example], AutoSynonym(beam=0), protocol)[0].safe_edits == expected


def test_a_random_victim_gets_no_proof(resources):
    rng = np.random.default_rng(0)
    records = search(resources, lambda texts: rng.normal([0, 9], 1, (len(texts), 2)), sentences(7, 8))
    assert {(each.outcome, each.safe_edits, each.exhausted) for each in records} == {("failed", 0, False)}


@pytest.mark.parametrize("classes", [2, 3])
def test_a_verdict_that_stops_at_a_majority_is_that_of_all_the_draws(classes):
    victim = Victim(lambda texts, rng: rng.normal(size=(len(texts), classes)), [("a text",)])
    draws = [seeds.generator("verdict", seed).normal(size=(VERDICT_DRAWS, classes)) for seed in range(60)]
    expected = [np.bincount(each.argmax(1)).argmax() for each in draws]
    assert victim.verdicts([(("a text",), seed) for seed in range(60)]) == expected


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_low_precision_hides_no_flip(tiny_checkpoint, precision):
    model = bench.Classifier.from_checkpoint(tiny_checkpoint, 32, "cpu").freeze()
    texts = [(f"{a.fields[0][:20]} {b.fields[0][20:]}",) for a, b in product(demo_examples()[:30], repeat=2)]
    model.head.bias[1] -= np.median(np.diff(model.logits(texts)))  # so that many lie at the boundary
    victim = Victim.of_model(model, bench.Defense(), [each.fields for each in demo_examples()], precision)
    exact = model.logits(texts)
    logits, flipped = victim.search(victim.inputs(texts), lambda classes: classes == 0)
    is_clear = np.abs(np.diff(exact)[:, 0]) > 1e-5  # float32's own rounding depends on the batch
    assert (flipped == (exact.argmax(1) == 0))[is_clear].all() and np.abs(logits - exact).max() > 1e-4


STUTTER = """
from bench import ThreatModel, register_attack, register_threat
from bench.attacks.auto_typo import AutoTypo

@register_threat("stutter")
class Stutter(ThreatModel):
    "A word is said twice, as one word."
    ranked_at = 1

    def replacements(self, text, index, resources):
        return [2 * text.words[index]]

@register_attack("auto-stutter")
class AutoStutter(AutoTypo):
    threat = "stutter"
"""


def test_a_grid_ranks_each_threat_model_and_verify_checks_the_proofs(run_tiny, tmp_path):
    plugins, folder = [write(tmp_path / "stutter.py", STUTTER)], tmp_path / "run"
    attacks = ["auto-synonym", "auto-typo", "auto-stutter", "textfooler", "textbugger", "charmer"]
    run = run_tiny(plugins=plugins, defenses=["finetune", "logit-scaling"], attacks=attacks, examples=30)
    table = run.table.set_index("defense")
    for threat, edits in ("synonym", 2), ("typo", 1), ("stutter", 1):
        assert table[f"{threat}_exact"].all() and table[f"{threat}_proved_{edits}"].nunique() == 1
        assert table[f"{threat}_rank"].dropna().to_dict() == {"finetune": 1}
    assert "A word is said twice" in (folder / "leaderboard.md").read_text()
    records = bench.export(folder)
    assert records.groupby("attack")["threat"].first()[attacks[2:4]].tolist() == ["stutter", "rewrite"]
    verified = bench.verify(folder, plugins=plugins)
    assert not verified["problems"].sum() and verified["reproved"].sum() > 10

    manifest = read_json(folder / MANIFEST)
    cell = manifest["rows"][0]["cells"]["auto-synonym"]
    for at, key in enumerate(cell["shards"]):
        shard = read_json(result_path(folder, key))
        for record in shard["records"]:
            forged = {"outcome": "failed", "adversarial": None, "words_changed": 0, "safe_edits": 2}
            record |= forged if record["outcome"] == "success" else {"safe_edits": 0}
        shard["digest"] = cell["digests"][at] = store.digest(shard["records"])
        result_path(folder, key).write_text(as_json(shard))
    store.write_text(folder / MANIFEST, as_json(manifest))
    problems = " | ".join(bench.verify(folder, plugins=plugins)["problems"].sum())
    assert "but textfooler fools the model with" in problems and "but it is not" in problems
