from collections.abc import Collection
from typing import Any, ClassVar

import regex

from ...example import Fields
from ...resources.builtin.glyphs import Glyphs
from ...resources.bundle import Resources
from ...text import UNICODE_WORD
from ..edits import count_changes
from ..model import Judgement, ThreatModel, register_threat
from ..protocol import Protocol

UNREADABLE = "a person would not read the text as the same words"
_WITHOUT_INVISIBLE = dict.fromkeys(map(ord, Glyphs.INVISIBLE))


@register_threat(
    "disguise", title="Disguises", paper="Boucher et al. 2022, Bad Characters: Imperceptible NLP Attacks"
)
class Disguise(ThreatModel):
    """A person reads the same words, in other characters."""

    needs: ClassVar[Collection[str]] = ("glyphs", "dictionary")
    is_capped: ClassVar[bool] = False

    def describe(self, protocol: Protocol) -> str:
        return (
            "A person reads the same words. Any number of them may have look-alike letters, "
            "digits for letters, accents, invisible characters or gaps."
        )

    def cannot_judge(self, text: str, resources: Resources) -> str | None:
        return None

    def judge(self, limits: Any, edited: Fields) -> Judgement:
        is_english = limits.resources.dictionary.is_english(limits.open_part(limits.original))
        counts = [
            _disguised_words(old, new, limits.resources, is_english)
            for old, new in zip(limits.original, edited, strict=True)
        ]
        if None in counts:
            return Judgement(sum(map(count_changes, limits.original, edited)), UNREADABLE)
        return Judgement(sum(filter(None, counts)))


def _disguised_words(original: str, edited: str, resources: Resources, is_english: bool) -> int | None:
    """None if the edited text is no disguise of the original."""
    if original == edited:
        return 0
    places = [at for at, each in enumerate(edited) if each not in Glyphs.INVISIBLE]
    seen = edited.translate(_WITHOUT_INVISIBLE)
    at, done, count = 0, 0, 0
    for word in UNICODE_WORD.finditer(original):
        gap = original[done : word.start()].translate(_WITHOUT_INVISIBLE)
        letters = regex.findall(r"\X", word[0].translate(_WITHOUT_INVISIBLE))
        if not seen.startswith(gap, at):
            return None
        start, done = at + len(gap), word.end()
        spacers = ["", *Glyphs.SPACERS * Glyphs.can_spell_out(letters)]
        ends = (_end_of(letters, seen, start, each, resources, is_english) for each in spacers)
        if (end := next((each for each in ends if each is not None), None)) is None:
            return None
        at, count = end, count + (end > start and edited[places[start] : places[end - 1] + 1] != word[0])
    return max(1, count) if seen[at:] == original[done:].translate(_WITHOUT_INVISIBLE) else None


def _end_of(
    letters: list[str], text: str, at: int, spacer: str, resources: Resources, is_english: bool
) -> int | None:
    """Where a word ends that starts at `at`, with `spacer` between all its letters."""
    written: list[str] = []
    for letter in letters:
        if written and not text.startswith(spacer, at):
            return None
        if written:
            at += len(spacer) or (
                text[at : at + 1] in tuple(Glyphs.THIN_GAPS) and letter not in Glyphs.THIN_GAPS
            )
        # In other languages an accent or a stroke often makes another word.
        kinds = resources.glyphs.forms(letter).items()
        forms = [
            each for kind, some in kinds if is_english or kind not in Glyphs.ENGLISH_ONLY for each in some
        ]
        if not (fitting := [each for each in (letter, *forms) if text.startswith(each, at)]):
            return None
        written.append(max(fitting, key=len))
        at += len(written[-1])
    digits = sum(new.isdigit() and not old.isdigit() for old, new in zip(letters, written, strict=True))
    return at if not digits or Glyphs.can_take_digits(letters, digits) else None
