"""English negations: words that negate, and words that an affix negates."""

from collections.abc import Container
from functools import lru_cache

from ..text import words_of
from .edits import JOINER

_NEGATIONS = "no not never none nobody nothing nowhere neither nor noone cannot without"
_CONTRACTED = "ai are ca could did do does had has have is must need sha should was were wo would"
NEGATIONS = frozenset(_NEGATIONS.split()) | {f"{verb}nt" for verb in _CONTRACTED.split()}
NEAR_NEGATIONS = frozenset({"hardly", "barely", "scarcely", "rarely", "seldom"})
PREFIXES = ("un", "in", "im", "il", "ir", "dis", "non", "non-")
SHORTEST_STEM = 4

CHANGED = "a negation was added or removed"


def count_negations(text: str) -> int:
    """By the rule of `standard` version 1."""
    words = words_of(JOINER.sub(" ", text.lower().replace("’", "'")))
    return sum(word in NEGATIONS or word.endswith("n't") for word in words)


def is_negation(word: str) -> bool:
    """For a word in lower case."""
    return word in NEGATIONS or word in NEAR_NEGATIONS or word.endswith(("n't", "n’t"))


@lru_cache(2**16)
def differ_by_affix(first: str, second: str, words: Container[str]) -> bool:
    """Whether one is negated by an affix, and the other could be and is not: unthinkable and imaginable."""
    first_is, second_is = _has_affix(first, words), _has_affix(second, words)
    plain = second if first_is else first
    negated = [f"{plain}less", f"{plain.removesuffix('ful')}less", *(each + plain for each in PREFIXES)]
    return first_is != second_is and any(word in words for word in negated)


def _has_affix(word: str, words: Container[str]) -> bool:
    stems = [word.removeprefix(prefix) for prefix in PREFIXES if len(word) - len(prefix) >= SHORTEST_STEM]
    stems += [word.removesuffix("less")] * (len(word) > len("unless"))
    return any(stem != word and stem in words for stem in stems)
