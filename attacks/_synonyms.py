"""Synonym candidates, and the part-of-speech constraint on them."""

from bench import Target

WORDS_BEFORE, WORDS_AFTER = 4, 3
INTERCHANGEABLE = {"NOUN", "VERB"}


def synonyms(target: Target, index: int, count: int) -> list[str]:
    """A word's nearest neighbours, in its own letter case."""
    word = target.text.words[index]
    neighbours = target.resources.synonyms.get(word.lower(), [])[:count]
    if word.isupper() and len(word) > 1:
        return [neighbour.upper() for neighbour in neighbours]
    if word[0].isupper() and word[1:].islower():
        return [neighbour.capitalize() for neighbour in neighbours]
    return neighbours


def with_same_part_of_speech(target: Target, index: int, candidates: list[str]) -> list[str]:
    words, tagger = target.text.words, target.resources.tagger
    before, after = words[max(0, index - WORDS_BEFORE) : index], words[index + 1 : index + 1 + WORDS_AFTER]

    def tag(word: str) -> str:
        context = [*before, word, *after]
        return tagger.tag(context, context.index(word))  # its first occurrence, as in TextAttack

    if not candidates:
        return []
    original = tag(words[index])
    accepted = INTERCHANGEABLE if original in INTERCHANGEABLE else {original}
    return [candidate for candidate in candidates if tag(candidate) in accepted]
