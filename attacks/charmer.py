import string
from typing import ClassVar

from bench import Attack, Scored, Target, Text, register_attack, setting

type Slot = tuple[int, int, int]  # a word's index, and the characters of it to write over: one, or none
PROBES_AT_ONCE = 256  # each is a copy of the text


@register_attack(
    "charmer",
    title="Charmer",
    paper="Abad Rocamora et al. 2024, Revisiting Character-level Adversarial Attacks for Language Models",
)
class Charmer(Attack):
    """Probes each place with a space, then writes the best letter in the best of them.

    It edits inside words and at their ends. Under a query budget it tries fewer places in each round, and
    probes again only the word that it has just edited.
    """

    frozen_column: ClassVar[str | None] = "premise"
    cost: ClassVar[float] = 6.0

    places: int = setting(20, ge=1)
    rounds: int = setting(10, ge=1)
    alphabet: str = string.ascii_lowercase + " "

    async def run(self, target: Target) -> Text:
        best, is_limited = target.clean, target.budget < float("inf")
        gains = await self.probe(target, best, target.positions)
        for done in range(self.rounds):
            target.progress = done / self.rounds
            may_spread = len(best.text.edits) < target.max_changes
            slots = [slot for slot in gains if may_spread or slot[0] in best.text.edits]
            if not (slots and target.queries_left):
                break
            share = target.queries_left / min(self.rounds - done, target.max_changes + 1)
            count = int(min(self.places, max(1, share / (len(self.alphabet) + 1))))
            chosen = sorted(slots, key=lambda slot: -gains[slot])[:count]
            edits = {
                (slot[0], word): None
                for slot in chosen
                for letter in ("", *self.alphabet)
                if (word := _written(best.text, slot, letter)).strip() and word != _word(best.text, slot[0])
            }
            scored = await target.query([best.text.replace(*edit) for edit in edits])
            ranked = sorted(
                (each for each in scored if each.score > best.score), key=lambda each: -each.score
            )
            better = await target.first_allowed(ranked, building=True)
            if better and better.flipped:
                return better.text
            for slot in chosen if better is None else ():
                del gains[slot]
            if better:
                (index,) = (at for at, word in better.text.edits.items() if word != _word(best.text, at))
                best, again = better, [index] if is_limited else target.positions
                gains = {slot: gain for slot, gain in gains.items() if slot[0] not in again}
                gains |= await self.probe(target, best, again)
        return best.text

    async def probe(self, target: Target, current: Scored[Text], indices: list[int]) -> dict[Slot, float]:
        """What a space gains in each place of these words. It spends at most half of what is left."""
        text = current.text
        slots = [
            (index, at, end)
            for index in indices
            for at in range(len(_word(text, index)) + 1)
            for end in (at, at + 1)
            if end <= len(_word(text, index))
        ]
        if len(slots) > target.queries_left / 2:
            slots = [slots[at] for at in target.rng.permutation(len(slots))[: int(target.queries_left / 2)]]
        gains: dict[Slot, float] = {}
        for start in range(0, len(slots), PROBES_AT_ONCE):
            some = slots[start : start + PROBES_AT_ONCE]
            scored = await target.query([text.replace(slot[0], _probed(text, slot)).fields for slot in some])
            gains |= {slot: each.score - current.score for slot, each in zip(some, scored, strict=True)}
        return gains


def _word(text: Text, index: int) -> str:
    return text.edits.get(index, text.words[index])


def _written(text: Text, slot: Slot, letter: str) -> str:
    index, start, end = slot
    return _word(text, index)[:start] + letter + _word(text, index)[end:]


def _probed(text: Text, slot: Slot) -> str:
    index, start, end = slot
    return _written(text, slot, "" if _word(text, index)[start:end] == " " else " ")
