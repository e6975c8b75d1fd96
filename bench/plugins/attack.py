"""The base class of attacks."""

from collections.abc import Collection
from typing import Any, ClassVar, Literal

from ..example import Fields
from ..records.shards import REWRITE
from ..registry.plugin import Plugin
from ..registry.registry import Registry
from ..text import Text

TEXTFOOLER_PASSES_PER_WORD = 3


class Attack(Plugin):
    """A search for one example. The engine runs many at once and merges what they ask for."""

    threat: ClassVar[str] = REWRITE
    """The name of the threat model that its texts must be inside."""

    needs: ClassVar[Collection[str]] = ()
    """The names of the resources that it uses."""

    reads: ClassVar[Literal["scores", "labels", "either"]] = "scores"
    """What its search follows. One that needs scores and finds none is no evidence of robustness."""

    notes: ClassVar[Collection[str]] = ()
    """What a reader of its column should know. They are printed under the table."""

    frozen_column: ClassVar[str | None] = None
    """The text of a (premise, hypothesis) pair that its recipe leaves alone under `literature`."""

    cost: ClassVar[float] = 1.0
    """Its time relative to TextFooler's, for estimates and to start the longest work first."""

    max_in_flight: ClassVar[int | None] = None
    """A cap on the examples in progress at once, for a search that holds much memory."""

    async def run(self, target: Any) -> Text | Fields | str | None:
        """The best text found for a `bench.Target`, if any. The referee decides whether it is a success."""
        raise NotImplementedError(f"{self.name} must define `async def run(self, target)`")

    def prepare(self) -> tuple[Collection[str], list[str]]:
        """Called before any work: the resources needed, and notes for the table. May raise BenchError."""
        return self.needs, list(self.notes)

    def passes(self, words: float) -> float:
        """Roughly how many forward passes a text of this many words takes, for estimates of time."""
        return TEXTFOOLER_PASSES_PER_WORD * words * self.cost

    def surrogate(self) -> str | None:
        """For an attack that transfers: "finetune" or a checkpoint, which becomes `target.model`."""
        return None


ATTACKS = Registry("attack", Attack, "bench.attacks")
register_attack = ATTACKS.register
