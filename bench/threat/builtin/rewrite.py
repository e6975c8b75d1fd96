from collections.abc import Collection
from typing import Any, ClassVar

from ...example import Fields
from ...registry.plugin import setting
from ..model import Judgement, ThreatModel, register_threat
from ..protocol import Protocol
from ..revision import Revision
from .synonym import is_listed


@register_threat("rewrite", title="Free rewriting")
class Rewrite(ThreatModel):
    """Any edit that stays close to the original and keeps its meaning."""

    needs: ClassVar[Collection[str]] = ("dictionary",)

    min_entailment: float = setting(0.4, gt=0, lt=1)  # the gate's probability, in each direction

    def prepare(self, protocol: Protocol) -> Collection[str]:
        return [*self.needs, *["synonyms", "gate"] * protocol.meaning_gate]

    def describe(self, protocol: Protocol) -> str:
        rules = ["stays close to the original"] * (protocol.min_similarity is not None)
        rules += ["keeps its negations"] * protocol.keep_negation
        rules += ["means the same to an inference model"] * protocol.meaning_gate
        *others, last = rules or ["is within the attack's own limits"]
        return f"Any edit counts if the text {', '.join(others)}{' and ' * bool(others)}{last}."

    def judge(self, limits: Any, edited: Fields) -> Judgement:
        protocol, resources = limits.protocol, limits.resources
        revisions = {
            field: Revision(old, new, resources.dictionary)
            for field, (old, new) in enumerate(zip(limits.original, edited, strict=True))
            if old != new
        }
        changes = sum(each.changes for each in revisions.values())
        for each in revisions.values():
            if refusal := each.foreign_edit() or (protocol.keep_negation and each.changed_negation()):
                return Judgement(changes, refusal)
        read = tuple(revisions[at].read() if at in revisions else text for at, text in enumerate(edited))
        doubts = (
            (pair, self.min_entailment)
            for each in revisions.values()
            if protocol.meaning_gate
            for pair in each.passages(lambda old, new: is_listed(old, new, resources))
        )
        return Judgement(changes, None, read, tuple(doubts))
