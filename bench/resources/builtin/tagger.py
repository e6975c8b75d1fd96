"""The part of speech of one word in its context."""

import json
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..finder import Finder
from ..nltk_data import find_nltk_data
from ..resource import Found, Resource, Site, register_resource

WORDS_BEFORE, WORDS_AFTER = 4, 3
KEPT = 2**16
INTERCHANGEABLE = {"NOUN", "VERB"}


def _read(folder: Path, part: str) -> Any:
    return json.loads((folder / f"averaged_perceptron_tagger_eng.{part}.json").read_bytes())


def _read_tag_map(path: Path) -> dict[str, str]:
    return dict(line.split() for line in path.read_text(encoding="utf-8").splitlines() if line)


class Tagger:
    """Gives what `nltk.pos_tag(words, tagset="universal")` gives, but tags no word that cannot matter."""

    def __init__(self, folder: Path, tag_map: Path) -> None:
        from nltk.tag.perceptron import PerceptronTagger

        self._nltk = PerceptronTagger(load=False)
        self._weights: dict[str, dict[str, float]] = _read(folder, "weights")
        self._classes = sorted(_read(folder, "classes"), reverse=True)  # NLTK gives a tie to the last name
        self._row, self._normal = cache(self._row_uncached), lru_cache(KEPT)(self._nltk.normalize)
        self._whole = cache(lambda name: np.rint(1e6 * self._row(name)).astype(np.int64))
        self._zeros = np.zeros(len(self._classes), np.int64)
        self._part = lru_cache(KEPT)(self._part_uncached)
        self._unambiguous: dict[str, str] = _read(folder, "tagdict")
        self._universal = _read_tag_map(tag_map)
        self._predict = lru_cache(KEPT)(self._predict_uncached)

    def tag(self, words: Sequence[str], index: int) -> str:
        return self._universal.get(self._unambiguous.get(words[index]) or self._tag_up_to(words, index), "X")

    def fitting(self, words: Sequence[str], index: int, candidates: list[str]) -> list[str]:
        """The candidates that have a word's part of speech in its place, by TextFooler's rule."""
        before, after = (
            words[max(0, index - WORDS_BEFORE) : index],
            words[index + 1 : index + 1 + WORDS_AFTER],
        )

        def tag(word: str) -> str:
            context = [*before, word, *after]
            return self.tag(context, context.index(word))  # its first occurrence, as in TextAttack

        if not candidates:
            return []
        original = tag(words[index])
        accepted = INTERCHANGEABLE if original in INTERCHANGEABLE else {original}
        return [candidate for candidate in candidates if tag(candidate) in accepted]

    def _tag_up_to(self, words: Sequence[str], index: int) -> str:
        nltk = self._nltk
        context = (*nltk.START, *map(self._normal, words), *nltk.END)
        previous, earlier = nltk.START
        for at, word in enumerate(words[: index + 1]):
            tag = self._unambiguous.get(word) or self._predict(word, context[at : at + 5], previous, earlier)
            previous, earlier = tag, previous
        return previous

    def _predict_uncached(self, word: str, context: tuple[str, ...], previous: str, earlier: str) -> str:
        """NLTK's sum, from parts that many words share: its loop over dictionaries would starve a GPU."""
        part, (far_left, left, own, right, far_right) = self._part, context
        scores = part("own", word, own) + part("tags", previous, earlier)
        for each in (
            part("joint", previous, own),
            part("left", left, far_left),
            part("right", right, far_right),
        ):
            scores += each
        if (best := scores.argmax()) + scores[::-1].argmax() + 1 < len(
            scores
        ):  # NLTK's rounding settles a tie
            features = self._nltk._get_features(0, word, context, previous, earlier)
            best = np.add.reduce([self._row(name) for name in features if name in self._weights]).argmax()
        return self._classes[best]

    def _part_uncached(self, kind: str, first: str, second: str) -> np.ndarray:
        """In whole millionths, so that the order of a sum does not matter."""
        match kind:
            case "own":
                names = ["bias", f"i suffix {first[-3:]}", f"i pref1 {first[:1]}", f"i word {second}"]
            case "tags":
                names = [f"i-1 tag {first}", f"i-2 tag {second}", f"i tag+i-2 tag {first} {second}"]
            case "joint":
                names = [f"i-1 tag+i word {first} {second}"]
            case _:
                side = "i-" if kind == "left" else "i+"
                names = [f"{side}1 word {first}", f"{side}1 suffix {first[-3:]}", f"{side}2 word {second}"]
        rows = (self._whole(name) for name in names if name in self._weights)
        return sum(rows, self._zeros)

    def _row_uncached(self, feature: str) -> np.ndarray:
        weights = self._weights[feature]
        return np.array([weights.get(name, 0.0) for name in self._classes])


@register_resource("tagger")
class PartsOfSpeech(Resource):
    """NLTK's English tagger, with its map to the universal tags."""

    def find(self, finder: Finder) -> Found:
        return Found(find_nltk_data("tagger", finder), {"tag_map": find_nltk_data("tag_map", finder)})

    def load(self, site: Site) -> Tagger:
        return Tagger(site.path, site.extras["tag_map"])

    def content(self, site: Site, texts: Sequence[str]) -> list[Any]:
        parts = _read(site.path, "weights"), _read(site.path, "tagdict"), sorted(_read(site.path, "classes"))
        return [*parts, _read_tag_map(site.extras["tag_map"])]
