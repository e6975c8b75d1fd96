"""The ways to disguise the words of one text."""

from collections.abc import Mapping, Sequence

import regex

from bench import Target

type Letters = tuple[str, ...]  # what each letter of a word is written as
INVISIBLE, THIN_GAPS, SPELT_OUT = "invisible characters", "thin gaps", "spelt out"


class Tricks:
    def __init__(self, target: Target) -> None:
        self._glyphs, self._rng = target.resources.glyphs, target.rng
        self.letters = {
            index: tuple(regex.findall(r"\X", target.text.words[index])) for index in target.positions
        }
        is_english = target.resources.dictionary.is_english(target.limits.open_part(target.text.fields))
        kinds = [
            kind for kind in self._glyphs.forms("a") if is_english or kind not in self._glyphs.ENGLISH_ONLY
        ]
        self.names = [*kinds, INVISIBLE, THIN_GAPS, SPELT_OUT]

    def on_text(self, name: str) -> dict[int, Letters]:
        words = {index: self._on_word(letters, name) for index, letters in self.letters.items()}
        return {index: letters for index, letters in words.items() if letters != self.letters[index]}

    def single_characters(self, index: int, names: Sequence[str], count: int) -> list[Letters]:
        word = self.letters[index]
        edits = [
            (*word[:at], self._pick(forms), *word[at + 1 :])
            for name in names
            for at in range(len(word))
            if (forms := self._forms(word, at, name)) and name != SPELT_OUT
        ]
        return [edits[at] for at in self._rng.permutation(len(edits))[:count]]

    def mixed(self, texts: Sequence[Mapping[int, Letters]]) -> dict[int, Letters]:
        """Each word as one of these texts has it, or as it was."""
        drawn = {index: int(self._rng.integers(len(texts) + 1)) for index in self.letters}
        return {
            index: texts[at][index] for index, at in drawn.items() if at < len(texts) and index in texts[at]
        }

    def size(self, disguised: Mapping[int, Letters]) -> int:
        pairs = (zip(self.letters[index], letters, strict=True) for index, letters in disguised.items())
        return sum(old != new for word in pairs for old, new in word)

    def _on_word(self, word: Letters, name: str) -> Letters:
        written, room = list(word), len(word) // 2 if name == "digits for letters" else len(word)
        for at in range(len(word)):
            if room and (forms := self._forms(word, at, name)):
                written[at], room = forms[0] if name == "look-alike letters" else self._pick(forms), room - 1
        return tuple(written)

    def _forms(self, word: Letters, at: int, name: str) -> Sequence[str]:
        glyphs, letter, is_inner = self._glyphs, word[at], at + 1 < len(word)
        if name in (INVISIBLE, THIN_GAPS):
            added = glyphs.INVISIBLE if name == INVISIBLE else glyphs.THIN_GAPS[0]
            return [letter + each for each in added] if is_inner else []
        if name == SPELT_OUT:
            return [letter + "."] if is_inner and glyphs.can_spell_out(word) else []
        if name == "digits for letters" and not glyphs.can_take_digits(word, 1):
            return []
        return glyphs.forms(letter).get(name, [])

    def _pick(self, forms: Sequence[str]) -> str:
        return forms[int(self._rng.integers(len(forms)))]
