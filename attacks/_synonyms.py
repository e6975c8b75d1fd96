"""Synonym candidates."""

from bench import Target, in_case_of


def synonyms(target: Target, index: int, count: int) -> list[str]:
    """A word's nearest neighbours, in its own letter case."""
    word = target.text.words[index]
    return in_case_of(word, target.resources.synonyms.get(word.lower(), [])[:count])
