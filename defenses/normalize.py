import unicodedata
from typing import ClassVar

import disarm
import regex

from bench import Classifier, Defense, Training, register_defense

FOREIGN_SHARE = 0.2  # of the words
_ERASED = regex.compile(r"[^\x08]\x08")
_HIDDEN = regex.compile(r"(?V1)[\p{Default_Ignorable_Code_Point}[\p{Cc}--\s]]|(?<=\S)[\u2009\u200a](?=\S)")
_WORD, _LATIN = regex.compile(r"[\p{L}\p{M}]+"), regex.compile(r"[\p{Latin}\p{M}]+")
_MARKS = regex.compile(r"\p{Mn}")


@register_defense("normalize", title="Normalisation")
class Normalize(Defense):
    """Undoes look-alike letters, accents, invisible characters and thin gaps before the model reads a text.

    Digits for letters and words that are spelt out stay, since clean texts have them too. A text in
    another script keeps its letters and marks.
    """

    starts_from_finetune: ClassVar[bool] = True
    cost: ClassVar[float] = 0.05

    keep_accents: bool = False  # for a model of a language that has them

    def train(self, training: Training) -> Classifier:
        return training.finetuned()

    def rewrite(self, text: str) -> str:
        while (shorter := _ERASED.sub("", text)) != text:
            text = shorter
        text = _HIDDEN.sub("", text)
        if text.isascii():
            return " ".join(text.split())
        text = unicodedata.normalize("NFKC", text)
        words = _WORD.findall(text)
        folded = {word: "".join(map(self.folded, regex.findall(r"\X", word))) for word in words}
        is_mixed = {word: regex.search(r"\p{Latin}", word) is not None for word in folded}
        foreign = [word for word in words if not (is_mixed[word] or _LATIN.fullmatch(folded[word]))]
        if len(foreign) > FOREIGN_SHARE * len(words):
            folded = {
                word: each for word, each in folded.items() if is_mixed[word] and _LATIN.fullmatch(each)
            }
        return " ".join(_WORD.sub(lambda word: folded.get(word[0], word[0]), text).split())

    def folded(self, letter: str) -> str:
        """Only what is not ASCII changes: the table would also make m into rn."""
        bare = _MARKS.sub("", unicodedata.normalize("NFD", letter))
        if (
            letter.isascii()
            or not letter[0].isalpha()
            or (self.keep_accents and bare.isascii() and len(letter) == 1)
        ):
            return letter
        twin = disarm.normalize_confusables(bare)
        return twin if twin.isascii() and twin.isalpha() else letter
