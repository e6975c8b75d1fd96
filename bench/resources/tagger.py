"""The part of speech of one word in its context."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path


class Tagger:
    """Gives what `nltk.pos_tag(words, tagset="universal")` gives, but tags no word that cannot matter."""

    def __init__(self, folder: Path, tag_map: Path) -> None:
        from nltk.tag.perceptron import PerceptronTagger

        def read(part: str) -> dict:
            return json.loads((folder / f"averaged_perceptron_tagger_eng.{part}.json").read_bytes())

        self._nltk = PerceptronTagger(load=False)
        self._nltk.model.weights, self._nltk.model.classes = read("weights"), set(read("classes"))
        self._unambiguous: dict[str, str] = read("tagdict")
        self._universal = dict(
            line.split() for line in tag_map.read_text(encoding="utf-8").splitlines() if line
        )
        self._predict = lru_cache(2**16)(self._predict_uncached)

    def tag(self, words: Sequence[str], index: int) -> str:
        return self._universal.get(self._unambiguous.get(words[index]) or self._tag_up_to(words, index), "X")

    def _tag_up_to(self, words: Sequence[str], index: int) -> str:
        nltk = self._nltk
        context = (*nltk.START, *map(nltk.normalize, words), *nltk.END)
        previous, earlier = nltk.START
        for at, word in enumerate(words[: index + 1]):
            tag = self._unambiguous.get(word) or self._predict(word, context[at : at + 5], previous, earlier)
            previous, earlier = tag, previous
        return previous

    def _predict_uncached(self, word: str, context: tuple[str, ...], previous: str, earlier: str) -> str:
        return self._nltk.model.predict(self._nltk._get_features(0, word, context, previous, earlier))[0]
