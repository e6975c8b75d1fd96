"""One search for every threat model whose edits can be listed."""

from itertools import islice
from math import comb
from typing import ClassVar

from bench import Attack, Fields, Target, setting

from ._labels import LabelSearch

QUERIES_PER_BEAM = 100


class ExactSearch(Attack):
    """Tries every single edit, then a beam up to the word limit, then every text up to `exact_edits`."""

    edits_per_word: ClassVar[float] = 2  # in a typical text, for estimates of time
    reads = "either"
    max_in_flight: ClassVar[int | None] = 64

    exact_edits: int = setting(1, ge=1)
    max_texts: int = setting(20_000, ge=1)  # a number of edits that makes more texts than this is not proved
    beam: int = setting(6, ge=0)
    shortlist: int = setting(8, ge=1)

    def passes(self, words: float) -> float:
        counts = (comb(round(self.edits_per_word * words), size + 1) for size in range(self.exact_edits))
        # About half of the texts flip at each number of edits, and need no more.
        proof = sum(count / 2**done for done, count in enumerate(counts) if count <= self.max_texts)
        return proof + self.beam * self.shortlist * words / 10

    async def run(self, target: Target) -> Fields | None:
        space = target.space
        if len(space.edits) <= self.max_texts:
            await space.sweep(1)
        else:
            drawn = target.rng.permutation(len(space.edits))[: self.max_texts].tolist()
            for start in range(0, len(drawn), 512):
                if not space.fewest:
                    await space.score([(edit,) for edit in drawn[start : start + 512]])
        await (self.guess if target.gives_labels else self.climb)(target)
        await self.trim(target)
        for size in range(2, self.exact_edits + 1):
            target.progress = size / (self.exact_edits + 1)
            if space.safe_edits < size - 1 or space.count(size) > self.max_texts:
                break
            await space.sweep(size)
        best = space.fewest or max(space.scores, key=space.scores.__getitem__, default=None)
        return space.fields(best) if best else None

    async def climb(self, target: Target) -> None:
        """Extends the best texts by the edits that did best alone."""
        space, scores = target.space, target.space.scores
        singles = sorted(scores, key=lambda choice: -scores[choice])
        kept = singles[: self.beam]
        while kept and len(kept[0]) < space.depth and not space.fewest:
            children = []
            for parent in kept:
                edited = {space.edits[edit][0] for edit in parent}
                free = (edit for (edit,) in singles if space.edits[edit][0] not in edited)
                children += [tuple(sorted((*parent, edit))) for edit in islice(free, self.shortlist)]
            if not await space.score(children):
                return
            kept = sorted(dict.fromkeys(children), key=lambda choice: -scores[choice])[: self.beam]

    async def guess(self, target: Target) -> None:
        """In place of the beam, where there are no scores for it to follow."""
        space = target.space
        if self.beam and space.depth > 1 and not space.fewest:
            found = await LabelSearch(target, QUERIES_PER_BEAM * self.beam).run(enough=space.depth)
            if found and len(found) <= space.depth:
                await space.score([found])

    async def trim(self, target: Target) -> None:
        """Takes back the edits that a flip can do without."""
        space, before = target.space, None
        while (flip := space.fewest) and flip != before and len(flip) > 2:
            await space.score([flip[:at] + flip[at + 1 :] for at in range(len(flip))])
            before = flip
