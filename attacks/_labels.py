"""TextHacker's search of a finite threat model, which reads nothing but labels."""

import numpy as np

from bench import Target

POPULATION, MOVES, MOST_MOVED = 4, 8, 4
DRAWS_AT_ONCE = 16


class LabelSearch:
    """A text is an array with a number for each word that has edits: 0 for itself, or n for its nth edit."""

    def __init__(self, target: Target, queries: int) -> None:
        self.target, self.rng, self.left = target, target.rng, queries
        self.edits = target.space.by_word
        self.weights = [np.zeros(1 + len(each)) for each in self.edits]

    def choice(self, text: np.ndarray) -> tuple[int, ...]:
        return tuple(self.edits[at][text[at] - 1] for at in np.flatnonzero(text).tolist())

    async def run(self, enough: int) -> tuple[int, ...] | None:
        """The flip with the fewest edits found, which may be over the word limit. It stops at `enough`."""
        if not (members := await self.start()):
            return None
        while self.can_ask and np.count_nonzero(members[0]) > enough:
            members = (members * POPULATION)[:POPULATION]
            order = self.rng.permutation(POPULATION).reshape(-1, 2)
            children = [self.child(members[first], members[second]) for first, second in order]
            members += [
                each for each, flipped in zip(children, await self.flips(children), strict=False) if flipped
            ]
            for _ in range(MOVES):
                members = await self.moved(members)
            members.sort(key=np.count_nonzero)
        return self.choice(members[0])

    @property
    def can_ask(self) -> bool:
        return bool(self.edits) and min(self.left, self.target.queries_left) > 0

    async def flips(self, texts: list[np.ndarray]) -> list[bool]:
        texts = texts[: self.left] if self.can_ask else []
        self.left -= len(texts)
        fields = [self.target.space.fields(self.choice(each)) for each in texts]
        return [each.flipped for each in await self.target.query(fields)]

    async def start(self) -> list[np.ndarray]:
        """Each draw edits its own share of the words: with all of them, the edits' effects can cancel."""
        sizes = np.array([len(each) for each in self.edits], int)
        while self.can_ask:
            is_edited = self.rng.random((DRAWS_AT_ONCE, len(sizes))) < self.rng.uniform(
                0.3, 1, (DRAWS_AT_ONCE, 1)
            )
            drawn = list(is_edited * self.rng.integers(1, sizes + 1, is_edited.shape))
            if found := [
                each for each, flipped in zip(drawn, await self.flips(drawn), strict=False) if flipped
            ]:
                return sorted(found, key=np.count_nonzero)
        return []

    def child(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        odds = np.array([each[a] - each[b] for each, a, b in zip(self.weights, first, second, strict=True)])
        return np.where(self.rng.random(len(first)) < _sigmoid(odds), first, second)

    async def moved(self, members: list[np.ndarray]) -> list[np.ndarray]:
        """Each member after one move. The weights learn from whether the label stayed wrong."""
        tried, kept = list(map(self.neighbour, members)), members.copy()
        for at, (old, new, flipped) in enumerate(zip(members, tried, await self.flips(tried), strict=False)):
            for word in np.flatnonzero(old != new):
                self.weights[word][new[word]] += 0.5 if flipped else -0.5
                self.weights[word][old[word]] += -1 if flipped else 1
            kept[at] = new if flipped else old
        return kept

    def neighbour(self, text: np.ndarray) -> np.ndarray:
        changed, text = np.flatnonzero(text), text.copy()
        count = self.rng.integers(1, max(1, min(MOST_MOVED, len(changed) - 1)) + 1)
        spare = _shares(np.array([-self.weights[word].sum() for word in changed]))
        is_restored = self.rng.random() < 0.5
        for word in self.rng.choice(changed, count, replace=False, p=spare):
            text[word] = (
                0 if is_restored else self.rng.choice(len(self.weights[word]), p=_shares(self.weights[word]))
            )
        return text


def _shares(weights: np.ndarray) -> np.ndarray:
    chances = _sigmoid(weights) + 1e-9
    return chances / chances.sum()


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(values / 2)) / 2
