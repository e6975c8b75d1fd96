import json
import re
from collections import Counter

import pytest

from bench.resources.builtin.synonyms import DEMO_THESAURUS, load_synonyms, prepare_synonyms


def read_split(split):
    lines = DEMO_THESAURUS.with_name(f"{split}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def words_of(row):
    return tuple(re.findall(r"[a-z]+", row["text"].lower()))


@pytest.mark.parametrize(("split", "per_label"), [("train", 200), ("test", 50)])
def test_split_is_balanced_and_short(split, per_label):
    rows = read_split(split)
    assert Counter(row["label"] for row in rows) == {0: per_label, 1: per_label}
    assert [row for row in rows if not 6 <= len(row["text"].split()) <= 20] == []


def test_no_sentence_occurs_twice():
    counts = Counter(words_of(row) for row in read_split("train") + read_split("test"))
    assert [words for words, count in counts.items() if count > 1] == []


def test_thesaurus_gives_each_word_a_few_other_words():
    entries = json.loads(DEMO_THESAURUS.read_bytes(), object_pairs_hook=list)
    assert len(dict(entries)) == len(entries) >= 350
    for word, synonyms in entries:
        assert 3 <= len(synonyms) <= 6, word
        assert len({word, *synonyms}) == len(synonyms) + 1, word
        assert all(re.fullmatch("[a-z]+", each) for each in [word, *synonyms]), word


def test_demo_source_can_change_every_test_sentence():
    path, description = prepare_synonyms("demo")
    thesaurus = load_synonyms(path)
    assert "model-written" in description
    assert [row for row in read_split("test") if not thesaurus.keys() & words_of(row)] == []
