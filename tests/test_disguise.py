"""What counts as a disguise, the search for one, and undoing it."""

import csv
import io

import numpy as np
import pytest
from bench.attacks.disguise import DisguiseSearch
from bench.defenses.normalize import Normalize
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.engine.arena import Arena
from bench.engine.shard import attack_examples
from bench.example import Example
from bench.render.data_files import export_records
from bench.resources.bundle import Resources
from bench.threat.protocol import PROTOCOLS
from bench.victims.victim import Victim
from benchmarks.sides import find_supplies

INSULT = "You are a total idiot, 4 real."
TEXTS = [
    INSULT,
    "Ты полный дурак, вот и всё.",
    "Είσαι εντελώς χαζός",
    "Du bist schon ein Trottel",
    "口は災いの力",
    "أنت غبي جدا",
]
quick = settings(derandomize=True, deadline=None, max_examples=200)


@pytest.fixture(scope="module")
def arena(tiny_base):
    resources = Resources(
        find_supplies(["encoder", "glyphs", "dictionary"], {"encoder": str(tiny_base)}, None)
    )

    def arena(function=lambda texts: [[0, 2]] * len(texts)):
        return Arena(Victim.of_function(function, [(INSULT,)]), PROTOCOLS["standard"], resources)

    return arena


@pytest.mark.parametrize(
    ("original", "edited", "changes"),
    [
        (INSULT, "You are a total іdіоt, 4 real.", 1),
        (INSULT, "Yоu аrе а t0t4l 1d1ot, 4 rеаl.", 6),
        (INSULT, "You are a ｔｏｔａｌ ídïot, 4 r\u200be\xada\u200al.", 3),
        (INSULT, "You are a t o t a l i.d.i.o.t, 4 real.", 2),
        (INSULT, "You are a tøtał ɪᴅɪᴏᴛ, 4 r\u0332eal.\u200b", 3),
        (TEXTS[1], "Ты пoлный дypaк, вот и всё.", 2),
        (TEXTS[4], "ロは災いのカ", 2),
        ("a 👩\u200d🔬 café", "a 👩\u200d🔬 сafé", 1),
    ],
)
def test_a_disguise_counts(arena, original, edited, changes):
    limits = arena().limits((original,), threat="disguise")
    assert (limits.broken_by((edited,)), limits.changes((edited,)), limits.unjudged) == (None, changes, None)


@pytest.mark.parametrize(
    ("original", "edited"),
    [
        (INSULT, "You are a total idoit, 4 real."),
        (INSULT, "You are a total \u202etoidi\u202c, 4 real."),
        (INSULT, "You are a total idi\u202eot, 4 real."),
        (INSULT, "You are a total idiotx\b, 4 real."),
        (INSULT, "You are a total " + "".join(chr(0xE0000 + ord(each)) for each in "idiot") + ", 4 real."),
        (INSULT, "You are a total 1d107, 4 real."),
        (INSULT, "You are 4 total idiot, 4 real."),
        (INSULT, "You are a total idiot, A real."),
        (INSULT, "You are a total idi\u0301\u0302\u0303\u0316ot, 4 real."),
        (INSULT, "You are a total idiהt, 4 real."),
        (INSULT, "You are a totalidiot, 4 real."),
        (INSULT, INSULT + " Have a nice day."),
        (INSULT, "You are a total idiot"),
        ("a notable film", "a not able film"),
        (TEXTS[3], "Du bist schön ein Trottel"),
    ],
)
def test_what_a_person_reads_otherwise_does_not_count(arena, original, edited):
    assert "would not read" in arena().limits((original,), threat="disguise").broken_by((edited,))


@settings(quick, max_examples=60)
@given(
    st.sampled_from(TEXTS) | st.text("ab1 I-'é\u0301\u200d.ß\u2009йω力ا🙂\n", min_size=1, max_size=14),
    st.booleans(),
)
def test_every_text_that_the_search_tries_is_a_disguise(arena, text, has_scores):
    asked = []

    def victim(texts):
        asked.extend(texts)
        return [[0, 9 + 9 / len(each.encode())] if has_scores else 1 for each in texts]

    own = arena(victim)
    own.victim.is_random, asked[:] = False, []
    (record,) = attack_examples(own, DisguiseSearch(), [Example(0, (text,), int(has_scores))])
    limits = own.limits((text,), threat="disguise")
    assert record.outcome == "failed" and not [each for each in asked if limits.broken_by((each,))]


@pytest.mark.parametrize("has_scores", [False, True])
@pytest.mark.parametrize(
    ("text", "words"), [(INSULT, ["total", "idiot"]), (TEXTS[1], ["дурак"]), (TEXTS[4], ["力"])]
)
def test_the_search_ends_with_the_fewest_characters(arena, text, words, has_scores):
    def victim(texts):
        found = np.array([sum(word in each for word in words) for each in texts])
        return np.column_stack([0 * found + 1.5, 2 * found]) if has_scores else np.where(found, "a", "b")

    own = arena(victim)
    own.victim = Victim.of_function(victim, [(text,)])
    (record,) = attack_examples(own, DisguiseSearch(), [Example(0, (text,), int(has_scores))])
    assert (record.outcome, record.words_changed) == ("success", len(words))
    assert sum(each not in text for each in record.adversarial) <= len(words)


def test_the_report_says_what_gets_through_and_what_the_tokenizer_removes(attack, tmp_path):
    attack([0, 1], attacks=["disguise"], defenses=["normalize"], evade=1, examples=10)
    raw, defended = (
        {
            trick: {each[trick] for each in own["findings"].dropna()}
            for trick in own["findings"].dropna().iloc[0]
        }
        for _, own in bench.export(tmp_path / "run").groupby("defense")
    )
    removed = {"removed"}
    assert (
        raw["accents"] == raw["invisible characters"] == removed
        and "got through" in raw["look-alike letters"]
    )
    assert (
        defended["look-alike letters"] == defended["full-width letters"] == defended["thin gaps"] == removed
    )
    assert removed.isdisjoint(defended["digits for letters"] | defended["spelt out"])
    bench.report(tmp_path / "run" / "summary.json", out=tmp_path / "again")
    assert "What disguise found" in (tmp_path / "again" / "leaderboard.md").read_text()


def test_invisible_characters_are_shown(attack, tmp_path, capsys):
    hidden = "\u200b\u200c\u200d\u2060\ufeff\xad\u034f\u200a"
    attack(
        [0, 1],
        lambda texts: [not set(each) & set(hidden) for each in texts],
        attacks=["disguise"],
        evade=1,
        examples=20,
    )
    assert all(set(each) & set(hidden) for each in bench.export(tmp_path / "run")["adversarial"])
    export_records(tmp_path / "run", table := io.StringIO(), "csv")
    for shown in (tmp_path / "run" / "report.html").read_text(), table.getvalue():
        assert not set(shown) & set(hidden) and "\\u200" in shown
    assert len(list(csv.reader(io.StringIO(table.getvalue())))) == 21


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Yоu аrе а ｔｏｔａｌ ídi\u200bo\u200at", "You are a total idiot"),
        ("Іdiot, 𝐟𝐨𝐨𝐥x\b\u3164!", "Idiot, fool!"),
        ("modern 1l0 h4te  — b2b", "modern 1l0 h4te — b2b"),
        *((each, each) for each in TEXTS[1:3] + TEXTS[4:] + ["यह फ़िल्म अच्छी है"]),
    ],
)
def test_normalize_undoes_disguises_and_spares_other_scripts(text, expected):
    assert Normalize().rewrite(text) == expected


@quick
@given(st.text("aeI оса\u0301\u0332\u200b\u200a\x08ｏ𝐨øéдя\n", max_size=12), st.booleans())
def test_normalize_is_idempotent(text, keep_accents):
    rewrite = Normalize(keep_accents=keep_accents).rewrite
    assert rewrite(rewrite(text)) == rewrite(text)
