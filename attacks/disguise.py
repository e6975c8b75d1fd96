from collections.abc import Collection, Mapping
from typing import ClassVar

from bench import Attack, Fields, Scored, Target, register_attack, setting

from ._tricks import Letters, Tricks

type Disguised = dict[int, Letters]  # by the word's index
THROUGH, CAUGHT, REMOVED = "got through", "caught", "removed"


@register_attack("disguise", title="Disguises")
class DisguiseSearch(Attack):
    """Tries each trick on the whole text, then looks for the fewest characters that get through."""

    threat: ClassVar[str] = "disguise"
    reads = "either"
    cost: ClassVar[float] = 2.0
    notes: ClassVar[Collection[str]] = (
        "a table below counts what each trick does to a whole text. A removed one never reaches the model",
    )

    tricks: int = setting(4, ge=1)  # the search uses those that did best on the whole text
    trials: int = setting(16, ge=1)  # of single characters in each word
    patience: int = setting(4, ge=1)  # it ends after this many words in a row that gain nothing

    async def run(self, target: Target) -> Fields | None:
        tricks = Tricks(target)
        whole = {name: each for name in tricks.names if (each := tricks.on_text(name))}
        scored = dict(zip(whole, await _scores(target, list(whole.values())), strict=False))
        for name, each in scored.items():
            target.findings[name] = (
                REMOVED if target.reads_as_original(each.text) else THROUGH if each.flipped else CAUGHT
            )
        flips = [whole[name] for name, each in scored.items() if each.flipped]
        live = [name for name in scored if target.findings[name] != REMOVED]
        strongest = sorted(live, key=lambda name: -round(scored[name].score, 2))[: self.tricks]
        if strongest and not target.gives_labels:
            flips += await self.climb(target, tricks, {name: whole[name] for name in strongest})
        elif strongest and not flips:
            mixed = [tricks.mixed([whole[name] for name in live]) for _ in range(self.trials * self.tricks)]
            flips += [mixed[at] for at, each in enumerate(await _scores(target, mixed)) if each.flipped]
        return (
            _written(target, await self.trim(target, tricks, min(flips, key=tricks.size))) if flips else None
        )

    async def climb(self, target: Target, tricks: Tricks, whole: Mapping[str, Disguised]) -> list[Disguised]:
        """Gives each word its best disguise, the most telling word first."""
        probes = [{index: letters} for each in list(whole.values())[:2] for index, letters in each.items()]
        ranked = sorted(
            zip(await _scores(target, probes), probes, strict=False), key=lambda pair: -pair[0].score
        )
        best: Disguised = {}
        score, idle = target.clean.score, 0
        for index in dict.fromkeys(index for _, probe in ranked for index in probe):
            forms = tricks.single_characters(index, list(whole), self.trials)
            forms += [each[index] for each in whole.values() if index in each]
            tried = [{**best, index: letters} for letters in forms]
            answers = list(zip(tried, await _scores(target, tried), strict=False))
            if flips := [each for each, answer in answers if answer.flipped]:
                return flips
            top = max(answers, key=lambda pair: pair[1].score, default=None)
            best, score, idle = (
                (top[0], top[1].score, 0) if top and top[1].score > score else (best, score, idle + 1)
            )
            if idle >= self.patience:
                break
        return []

    async def trim(self, target: Target, tricks: Tricks, flip: Disguised) -> Disguised:
        """Takes back the words, and then the characters, that a flip can do without."""

        async def kept(smaller: Disguised) -> Disguised:
            is_fair = smaller and target.limits.broken_by(_written(target, smaller)) is None
            return (
                smaller
                if is_fair and any(each.flipped for each in await _scores(target, [smaller]))
                else flip
            )

        for index in list(flip):
            flip = await kept({at: letters for at, letters in flip.items() if at != index})
        for index in list(flip):
            for at, letter in enumerate(tricks.letters[index]):
                if flip[index][at] != letter:
                    flip = await kept({**flip, index: (*flip[index][:at], letter, *flip[index][at + 1 :])})
        return flip


def _written(target: Target, disguised: Disguised) -> Fields:
    return target.text.with_words({index: "".join(letters) for index, letters in disguised.items()})


async def _scores(target: Target, tried: list[Disguised]) -> list[Scored[Fields]]:
    return await target.query([_written(target, each) for each in tried]) if target.queries_left else []
