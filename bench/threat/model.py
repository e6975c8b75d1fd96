"""The base class of threat models. See docs/adding-an-attack.md."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from ..example import Fields
from ..registry.plugin import Plugin
from ..registry.registry import Registry
from ..resources.bundle import Resources
from ..text import Text
from .edits import count_changes
from .protocol import Protocol

NOT_ENGLISH = "the text is not in English, so the English word lists cannot judge an edit to it"


class Judgement(NamedTuple):
    """What a threat model makes of an edited text."""

    changes: int
    refusal: str | None = None  # why it is outside
    read: Fields | None = None  # as a person reads it, if it must also be similar to the original
    # For the meaning gate: passages before and after, and how surely each must entail the other.
    doubts: tuple[tuple[Fields, float], ...] = ()


class ThreatModel(Plugin):
    """The texts that an attacker may turn a text into.

    A finite one sets `ranked_at` and defines `replacements`. Any other defines `judge`.
    """

    needs: ClassVar[Collection[str]] = ()
    """The names of the resources that it uses."""

    ranked_at: ClassVar[int | None] = None
    """The number of edits by which its table is ranked, if its edits can be listed."""

    is_capped: ClassVar[bool] = True
    """Whether the protocol's limit on the share of changed words holds."""

    def prepare(self, protocol: Protocol) -> Collection[str]:
        """The resources needed."""
        return self.needs

    def describe(self, protocol: Protocol) -> str:
        """A sentence for the reader of its table."""
        return " ".join((type(self).__doc__ or "").split())

    def cannot_judge(self, text: str, resources: Resources) -> str | None:
        """Why a text gets no number, if it gets none."""
        needs_english = "dictionary" in self.needs
        return NOT_ENGLISH if needs_english and not resources.dictionary.is_english(text) else None

    def replacements(self, text: Text, index: int, resources: Resources) -> Sequence[str]:
        """All that one word of the original may become."""
        raise NotImplementedError(f"{self.name} must define `replacements` and `ranked_at`, or `judge`")

    def judge(self, limits: Any, edited: Fields) -> Judgement:
        """`limits` has the original `text`, the `protocol` and the `resources`. It applies the word limit."""
        if (changes := _fewest_edits(limits.text, limits.replacements, edited)) is not None:
            return Judgement(changes)
        changes = sum(map(count_changes, limits.original, edited))
        return Judgement(changes, f"the text is outside the threat model {self.name}")


def _fewest_edits(text: Text, replacements: Mapping[int, Sequence[str]], edited: Fields) -> int | None:
    """None if no choice of replacements gives the edited text."""
    total = 0
    for field, (old, new) in enumerate(zip(text.fields, edited, strict=True)):
        done, reached = 0, {0: 0}  # the fewest edits that turn old[:done] into each prefix of new
        for index in (index for index in replacements if text.spans[index].field == field):
            _, start, end = text.spans[index]
            choices = [(text.words[index], 0), *((word, 1) for word in replacements[index])]
            gap, done = old[done:start], end
            ways = [
                (edits + price, at + len(gap) + len(word))
                for at, edits in reached.items()
                for word, price in choices
                if new.startswith(gap + word, at)
            ]
            reached = {at: edits for edits, at in sorted(ways, reverse=True)}
        rest = len(new) - len(old[done:])
        if rest not in reached or new[rest:] != old[done:]:
            return None
        total += reached[rest]
    return total


THREATS = Registry("threat model", ThreatModel, "bench.threat.builtin")
register_threat = THREATS.register
