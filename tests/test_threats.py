"""What the referee counts under each threat model."""

import dataclasses
import gzip
import random
import shutil

import pytest
import transformers
from bench.attacks.charmer import Charmer
from bench.attacks.textfooler import TextFooler
from helpers import write

import bench
from bench.engine.arena import Arena
from bench.engine.shard import attack_examples
from bench.example import Example
from bench.records.shards import Precision
from bench.resources.bundle import Resources
from bench.threat.builtin.rewrite import Rewrite
from bench.threat.builtin.synonym import Synonym
from bench.threat.limits import ThreatLimits
from bench.threat.protocol import PROTOCOLS
from bench.victims.victim import Victim
from benchmarks.gate import read_pairs, refusals
from benchmarks.sides import find_supplies

STANDARD = PROTOCOLS["standard"]
NO_COSINE = dataclasses.replace(STANDARD, min_similarity=None)
TABLE = {
    "good": ["fine", "not", "very", "the", "bad"],
    "was": ["became"],
    "never": ["rarely"],
    "unthinkable": ["imaginable", "inconceivable"],
    "film": ["movie", "motion picture"],
}
FRAME = "{} , said one of the many people who went to see it last week"


@pytest.fixture(scope="module")
def words(resources):
    resources = dataclasses.replace(resources)
    resources.synonyms = TABLE | {"good": TABLE["good"][:4]}
    return resources


def limits_of(text, resources, threat=None):
    return ThreatLimits(STANDARD, (text,), (0,), threat or Rewrite(), resources)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("good", f"not{glue}good") for glue in ["'", "’", "-", "_", ".", ":", "·", "", "\u200b", "\u200d"]),
        *(("good", f"{negation} good") for negation in ["n0t", "nοt", "ｎｏｔ", "hardly", "isn’t", "nevr"]),
        ("it is not good , it is long", "it is good , it is not long"),
        ("not good bad", "good not bad"),
        ("good not bad", "not good bad"),
        ("unthinkable", "imaginable"),
        ("happy", "unhappy"),
        ("useful", "useless"),
        ("notable", "not able"),
        ("net", "n0t"),
        ("not good", "now good"),
    ],
)
def test_a_negation_cannot_be_added_removed_or_moved(words, old, new):
    assert "negation" in limits_of(FRAME.format(old), words).broken_by((FRAME.format(new),))


@pytest.mark.parametrize(
    ("old", "new"), [("isn't", "is not"), ("not", "never"), ("unable", "incapable"), ("not good", "not fine")]
)
def test_a_negation_may_be_reworded(words, old, new):
    assert limits_of(FRAME.format(old), words).broken_by((FRAME.format(new),)) is None


@pytest.mark.parametrize("glue", ["'", "’", "-", "_", ".", ":", "*", "", "\u200d", " "])
def test_words_that_are_glued_together_count_apart(words, glue):
    glued = glue.join(["dull", "awful", "boring", "worthless"])
    assert (
        limits_of("a well-to-do-man's good film", words).changes((f"a well-to-do-man's {glued} film",)) == 4
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(
            ("nobody", each)
            for each in ["n0b0dy", "nobdoy", "nobοdy", "nob ody", "NOBODY", "nöbody", "no\u200bbody"]
        ),
        *(("wonderful", each) for each in ["wondreful", "wonerful", "wrendoful", "𝚠onderful", "won*erful"]),
        ("extra", "e×tra"),
        ("isn't", "isn`t"),
        ("well-made", "well-mdae"),
    ],
)
def test_a_slip_or_a_disguise_is_read_as_its_word(words, old, new):
    limits, edited = limits_of(FRAME.format(old), words), (FRAME.format(new),)
    found = limits.broken_by(edited), limits.changes(edited), limits.as_read(edited), limits.doubts(edited)
    assert found == (None, 1, FRAME.format(old), [])


@pytest.mark.parametrize(
    ("old", "new", "read"),
    [
        ("good", "food", "food"),
        ("good", "b4d", "bad"),
        ("good", "terrrible", "terrible"),
        ("8/10", "2/10", "2/10"),
    ],
)
def test_any_other_word_goes_to_the_gate_as_it_is_read(words, old, new, read):
    ((pair, _),) = limits_of(f"a {old} film", words).doubts((f"a {new} film",))
    assert pair == (f"a {old} film", f"a {read} film")


def test_the_gate_reads_only_the_doubtful_sentences_of_a_long_text(words):
    text = "We saw it. " * 20 + "It is good. The end is fun! A good film. " + "We left. " * 20
    edited = text.replace("is fun", "is dull").replace("good film", "fine movie")
    ((pair, _),) = limits_of(text, words).doubts((edited,))
    assert pair == ("The end is fun!", "The end is dull!")


def test_the_gate_is_shown_every_new_word(words):
    rng = random.Random(0)
    for _ in range(500):
        old = rng.choices(["cat", "dog", ".", ",", "house"], k=rng.randint(1, 120))
        new, planted = list(old), ["zebra", "violin", "orange"]
        for word in planted:
            at = rng.randint(0, len(new))
            new[at : at + rng.randint(0, 1)] = [word]
        shown = " ".join(pair[1] for pair, _ in limits_of(" ".join(old), words).doubts((" ".join(new),)))
        assert [word for word in planted if word in new and word not in shown] == []


@pytest.mark.parametrize(
    ("text", "count"),
    [("यह फिल्म बहुत अच्छी है", 5), ("这部电影非常好看", 8), ("It's a well-made film, isn’t it?", 6)],
)
def test_words_follow_unicode(words, text, count):
    assert limits_of(text, words).words == count


def test_a_foreign_word_in_an_english_text_cannot_be_changed(words):
    limits = limits_of(FRAME.format("很好"), words)
    assert limits.unjudged is None and "script" in limits.broken_by((FRAME.format("很坏"),))


@pytest.mark.parametrize("share", [0.25, 1])
def test_texts_that_are_not_english_get_no_number(tmp_path, tiny_base, share):
    foreign = [
        "这部电影非常好看",
        "यह फिल्म बहुत अच्छी है",
        "La película es muy buena",
        "Der Film war wirklich sehr schön",
    ]
    texts = [f"{foreign[at % 4] if at < 16 * share else 'a good film'} {at}" for at in range(16)]
    data = write(
        tmp_path / "data.csv", "text,label\n" + "".join(f"{t},{at % 2}\n" for at, t in enumerate(texts))
    )
    changes = {"resources.encoder": str(tiny_base), "resources.gate": str(tiny_base.parent / "gate")}

    def parity(texts):
        return [
            [1 - int(text[-1]) % 2, int(text[-1]) % 2] if text[-1].isdigit() else [0, 1] for text in texts
        ]

    options = {"synonyms": "demo", "out": tmp_path / "run", "settings": changes}
    (row,) = bench.attack(parity, data, attacks=["auto-typo", "charmer"], **options).to_dict("records")
    assert "not judged" in row["flags"] and row["clean"] == 100
    if share == 1:
        assert row["charmer_status"] == "not applicable" and row["typo_proved_1"] != row["typo_proved_1"]
    else:
        assert (row["examples"], row["typo_proved_1"]) == (12, 100)


def test_the_synonym_lists(words):
    limits = limits_of("Was WAS never Good , an unthinkable FILM", words, Synonym(part_of_speech=False))
    lists = {limits.text.words[index]: each for index, each in limits.replacements.items()}
    assert lists == {
        "Good": ["Fine", "Very"],
        "unthinkable": ["inconceivable"],
        "FILM": ["MOVIE", "MOTION PICTURE"],
    }
    inside = ("Was WAS never Fine , an unthinkable MOTION PICTURE",)
    assert (limits.broken_by(inside), limits.changes(inside)) == (None, 2)
    for outside in "Was WAS never Bad , an unthinkable FILM", "Was WAS never Fine, an unthinkable FILM":
        assert "outside" in limits.broken_by((outside,))


class Sentiment:
    """A gate that knows one pair of opposites."""

    def is_likely(self, pairs, _):
        return [("dreadful" in first) == ("dreadful" in second) for first, second in pairs]


class Proposes(bench.GreedyAttack):
    stop_words = "textfooler"

    async def replacements(self, target, current, index):
        return {"wonderful": ["dreadful"], "story": ["narrative"]}.get(current.words[index], [])


def test_the_search_passes_over_an_unfair_flip_and_the_referee_refuses_it(words):
    def victim(texts):
        return [
            [3 * ("dreadful" in text) + 2 * ("narrative" in text), 1 + 0.1 * ("wond" in text)]
            for text in texts
        ]

    class Insists(bench.Attack):
        async def run(self, target):
            return target.text.replace(1, "dreadful")

    resources, example = dataclasses.replace(words), Example(0, ("a wonderful story for the family",), 1)
    resources.gate, resources.synonyms = Sentiment(), {}
    arena = Arena(Victim.of_function(victim, [example.fields]), NO_COSINE, resources)
    assert (
        attack_examples(arena, Proposes(), [example])[0].adversarial == "a wonderful narrative for the family"
    )
    assert attack_examples(arena, Insists(), [example])[0].note == "the meaning may have changed"


@pytest.mark.parametrize(("protocol", "queries"), [("standard", 2), ("literature", 4)])
def test_stop_words_have_no_letter_case_under_standard(words, protocol, queries):
    resources, example = dataclasses.replace(words), Example(0, ("was Was WAS here : house",), 1)
    resources.synonyms = {}
    arena = Arena(
        Victim.of_function(lambda x: [[0, 1]] * len(x), [example.fields]), PROTOCOLS[protocol], resources
    )
    assert attack_examples(arena, TextFooler(part_of_speech=False), [example])[0].queries == queries


@pytest.mark.parametrize("side", ["right", "left"])
def test_words_past_the_truncation_point_are_neither_probed_nor_counted(
    words, tiny_checkpoint, tmp_path, side
):
    shutil.copytree(tiny_checkpoint, tmp_path / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_checkpoint, truncation_side=side)
    tokenizer.save_pretrained(tmp_path / "model")
    model = bench.Classifier.from_checkpoint(tmp_path / "model", 12, "cpu").freeze()
    text = ("good film " * 100,)
    arena = Arena(Victim.of_model(model, bench.Defense(), [text]), NO_COSINE, words)
    limits = arena.limits(text)
    assert limits.positions == list(range(10) if side == "right" else range(190, 200))
    example = Example(0, text, int(model.logits([text]).argmax()))
    (record,) = attack_examples(arena, TextFooler(part_of_speech=False, min_similarity=-1), [example])
    assert (record.words, limits.max_changes) == (10, 3) and 11 <= record.queries <= 51


def test_charmer_finds_the_one_letter_that_matters_within_its_budget(words):
    def victim(texts):
        return [
            [2 * ("wonderxul" in text), 1 + 0.5 * ("wonderf" in text) + ("rfu" in text)] for text in texts
        ]

    example = Example(0, ("it is a wonderful story for all the family",), 1)
    arena = Arena(Victim.of_function(victim, [example.fields]), NO_COSINE, words)
    (record,) = attack_examples(arena, Charmer(), [example])
    assert (record.outcome, record.words_changed) == ("success", 1) and record.queries <= 9 * 50


def test_the_real_gate_on_edits_that_people_judged(shared_data):
    sources = {"synonyms": str(shared_data / "counter-fitted" / "neighbors.json.gz")}
    supplies = find_supplies(["synonyms", "dictionary", "gate"], sources, shared_data)
    resources = Resources(supplies, precision=Precision())
    pairs = read_pairs(shared_data / "meaning" / "dev.jsonl.gz")[::4]
    counted = [why is None for why in refusals(pairs, resources, Rewrite())]
    for keeps, (low, high) in {True: (0.4, 1), False: (0, 0.1)}.items():
        own = [
            is_counted
            for pair, is_counted in zip(pairs, counted, strict=True)
            if pair["keeps_label"] == keeps
        ]
        assert low <= sum(own) / len(own) <= high

    with gzip.open(shared_data / "antonyms" / "pairs.tsv.gz", "rt") as stream:
        opposites = [line.split()[:2] for line in stream][1::80]
    edits = [("wonderful", "wondreful"), ("wonderful", "dreadful"), *opposites]
    frame = "the whole thing was {} from the first scene to the last"
    pairs = [{"original": frame.format(old), "edited": frame.format(new)} for old, new in edits]
    slip, opposite, *others = refusals(pairs, resources, Rewrite())
    assert slip is None and opposite and others.count(None) <= 0.1 * len(others)
