from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.text import Text, words_of
from bench.threat.edits import count_changes
from bench.threat.limits import Limits
from bench.threat.negation import count_negations
from bench.threat.protocol import PROTOCOLS

quick = settings(derandomize=True, max_examples=300, deadline=None)
SENTENCES = st.lists(st.sampled_from(["a", "b", "cc", "dd", ","]), max_size=9)


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        ("terrible film", "terr ible film", 1),
        ("a terrible film", "a terr ible fi lm", 2),
        ("terrible film", "terr\u200bible film", 1),
        ("a well-made film", "a well- made film", 1),
        ("good film", "good film ", 0),
        ("a good film", "a\tgood  film", 2),
        ("good film", "first-rate film", 1),
        ("good film", "dull-awful-boring film", 3),
        ("not-so-bad film", "not-so-bda film", 1),
        ("good film", "good film !!!", 3),
        ("good film", "really very bad film", 3),
        ("", "x", 1),
    ],
)
def test_changed_words(old, new, count):
    assert count_changes(old, new) == count


@quick
@given(SENTENCES, SENTENCES)
def test_changes_equal_the_edit_distance(old, new):
    @cache
    def distance(i, j):
        if not (i and j):
            return i + j
        return min(
            distance(i - 1, j) + 1,
            distance(i, j - 1) + 1,
            distance(i - 1, j - 1) + (old[i - 1] != new[j - 1]),
        )

    assert count_changes(" ".join(old), " ".join(new)) == distance(len(old), len(new))


@quick
@given(
    st.lists(st.text("aB é,\t'-好", max_size=20), min_size=1, max_size=2), st.randoms(use_true_random=False)
)
def test_edits_touch_only_their_own_span_and_can_be_undone(fields, random):
    text = original = Text(tuple(fields))
    order = random.sample(range(len(text.words)), len(text.words))
    for index in order:
        text = text.replace(index, "x y" * index)
    for index, (field, start, end) in enumerate(text.spans):
        assert text.fields[field][start:end] == "x y" * index
    for index in order:
        text = text.replace(index, original.words[index])
    assert text.fields == original.fields


def test_words_and_windows():
    assert words_of("'It's a well-made -- film*, n't") == ["It's", "a", "well-made", "film", "n't"]
    text = Text(("a b, c", "d e"))
    assert text.around(0, 3) == ("", " b, c")
    assert text.around(2, 3) == ("b, ", "\nd")
    assert text.around(4, 3) == ("c\nd ", "")
    assert [text.without(index)[0] for index in range(3)] == ["b, c", "a, c", "a b,"]


def test_negations():
    assert count_negations("It isn’t bad, does n't drag, and I dont mind. Never! A knot, not-so-bad.") == 5


def test_standard_limits():
    limits = Limits(PROTOCOLS["standard"], ("kept", "it is not a good film at all"), (1,))
    assert limits.broken_by(("kept", "it is not one fine movie at all")) is None
    assert "too many" in limits.broken_by(("kept", "this is not one fine movie at all"))
    assert "negation" in limits.broken_by(("kept", "it is n0t a good film at all"))
    assert "protected" in limits.broken_by(("Kept", "it is not a good film at all"))
    assert [PROTOCOLS["standard"].max_changes(words) for words in (1, 10, 11, 20)] == [1, 3, 4, 6]
