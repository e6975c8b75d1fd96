"""Jobs that attack one shard of examples."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ..assets import Asset
from ..engine.arena import Arena
from ..engine.replay import Replay
from ..engine.shard import attack_examples
from ..example import Example
from ..plugins.attack import Attack
from ..records.shards import JobResult, Precision, read_records
from ..registry.fingerprint import identity
from ..resources.bundle import Supply
from .base import Job, Upstream, identities, with_built
from .rules import Rules
from .victims import VictimSpec
from .workspace import Workspace


@dataclass(frozen=True)
class Shard:
    examples: list[Example]
    digest: str


@dataclass(frozen=True, eq=False, slots=True)
class _ShardJob(Job):
    victim: VictimSpec  # trained by the upstream job "model", if by any
    shard: Shard
    rules: Rules
    supplies: dict[str, Supply]
    precision: Precision
    seed: int

    def shared_identity(self, upstream: Upstream) -> Any:
        victim, inputs = self.victim.identity(upstream.get("model")), identities(self.supplies, upstream)
        rules = [self.rules.identity(), _cut(upstream)]
        return [victim, self.shard.digest, inputs, rules, vars(self.precision), self.seed]

    def arena(self, workspace: Workspace, upstream: Upstream) -> Arena:
        task = self.victim.task
        victim = self.victim.load(workspace, upstream.get("model"), self.precision.search, _cut(upstream))
        resources = workspace.resources(with_built(self.supplies, upstream), task.max_length, self.precision)
        rules = self.rules
        return Arena(
            victim,
            rules.protocol,
            resources,
            task.columns,
            task.editable,
            self.seed,
            rules.threats,
            task.target,
        )

    def attack_shard(self, workspace: Workspace, arena: Arena, attack: Attack) -> JobResult:
        records = attack_examples(arena, attack, self.shard.examples, on_progress=workspace.on_progress)
        return JobResult.of(records, bypassed=arena.bypassed)


@dataclass(frozen=True, eq=False, slots=True)
class AttackJob(_ShardJob):
    kind: ClassVar[str] = "attack"

    attack: Attack
    surrogate: VictimSpec | None = None  # trained by the upstream job "surrogate", if by any

    def identity(self, upstream: Upstream) -> Any:
        surrogate = self.surrogate and self.surrogate.identity(upstream.get("surrogate"))
        return [self.shared_identity(upstream), identity(self.attack), surrogate]

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> JobResult:
        arena = self.arena(workspace, upstream)
        if self.surrogate:
            surrogate = self.surrogate.load(workspace, upstream.get("surrogate"), self.precision.search)
            arena.surrogate = surrogate.model
        return self.attack_shard(workspace, arena, self.attack)


@dataclass(frozen=True, eq=False, slots=True)
class TransferJob(_ShardJob):
    """Replays the successes of the upstream shards whose roles start with "source"."""

    kind: ClassVar[str] = "transfer"

    def identity(self, upstream: Upstream) -> Any:
        return [self.shared_identity(upstream), [source.digest for source in _sources(upstream)]]

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> JobResult:
        records = [each for source in _sources(upstream) for each in read_records(workspace.fetch(source))]
        return self.attack_shard(workspace, self.arena(workspace, upstream), Replay(sources=records))


def _cut(upstream: Upstream) -> float | None:
    """The victim's threshold, which the upstream job "audit" has found."""
    audit = upstream["audit"].stored.audit if "audit" in upstream else None
    return audit.cut if audit else None


def _sources(upstream: Upstream) -> list[Asset]:
    files = (each.file for role, each in upstream.items() if role.startswith("source"))
    return sorted(files, key=lambda each: each.digest)
