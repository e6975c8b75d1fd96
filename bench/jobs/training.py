"""Jobs that train a defense's model, or build a resource."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from .. import store
from ..assets import Asset
from ..engine.arena import Arena
from ..engine.shard import attack_examples
from ..errors import BenchError
from ..example import Example, Fields
from ..models.classifier import Classifier
from ..plugins.attack import Attack
from ..plugins.defense import Defense
from ..records.shards import JobResult, Precision, Record, read_splits
from ..registry.fingerprint import identity
from ..resources.bundle import Resources, Supply
from ..threat.limits import ThreatLimits
from ..threat.withheld import whole
from ..training import checkpoint
from ..training.loop import MAIN_STAGE, Loop
from ..training.settings import TrainingSettings
from ..training.stages import Training
from ..victims.victim import Victim
from .base import ATTACK_VERSION, ModelJob, Upstream, identities, with_built
from .rules import Rules
from .victims import Task, VictimSpec
from .workspace import Workspace

RELOADED_TEXTS = 16
MAX_ERROR_SHARE = 0.05  # of the training texts that are attacked


@dataclass(frozen=True, eq=False)
class _Making(ModelJob):
    precision: Precision

    def run(self, workspace: Workspace, upstream: Upstream, path: Path) -> JobResult:
        workspace.make_room()
        folder, upload = workspace.open_folder(path.parent), partial(workspace.upload, folder=path.parent)
        listeners = workspace.on_progress, upload, workspace.on_news
        loop = Loop(TrainingSettings(), 0, self.precision.training, folder, *listeners)
        result = self.make(workspace, upstream, loop)
        for file in folder.iterdir():
            if file.is_dir():
                raise BenchError(f"write files, and not a folder such as {file.name}")
        for file in store.files_in(folder):
            if not file.name.startswith(("resume-", ".", path.name)):
                upload(file)
                result.files[file.name] = {"digest": store.files_digest(file), "bytes": file.stat().st_size}
        workspace.close_folder(folder, path.parent, list(result.files))
        return replace(result, digest=store.digest(result.files))

    def make(self, workspace: Workspace, upstream: Upstream, loop: Loop) -> JobResult:
        """Writes into the loop's folder."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Sparring:
    """An attack that runs during training."""

    attack: Attack
    rules: Rules

    def identity(self) -> Any:
        return [identity(self.attack), self.rules.identity()]


@dataclass(frozen=True, eq=False)
class TrainJob(_Making):
    kind: ClassVar[str] = "train"

    base: Asset | VictimSpec  # a pretrained model, or a user's trained one
    data: Asset
    task: Task
    settings: TrainingSettings
    seed: int
    defense: Defense
    finetuned: VictimSpec | None = None  # trained by the upstream job "finetuned", if by any
    augmenting: Sparring | None = None  # what `training.attack` runs
    choosing: Sparring | None = None  # what chooses the epoch to keep
    offered: Rules | None = None  # the threat models whose edits it trains on
    supplies: dict[str, Supply] = field(default_factory=dict)

    def identity(self, upstream: Upstream) -> Any:
        task, precision, base = self.task, self.precision, self.base
        edits = [each and each.identity() for each in (self.augmenting, self.choosing, self.offered)]
        search = [edits, task.editable, ATTACK_VERSION, precision.search] if any(edits) else None
        settings = self.settings.stated() | {"rows": None, "start_from": None}  # digests cover these
        start = base.digest if isinstance(base, Asset) else [base.weights(None), base.class_order, base.head]
        inputs = [start, self.data.digest, task.labels, task.max_length, precision.training]
        made = identities(self.supplies, upstream) | {role: each.digest for role, each in upstream.items()}
        return [settings, self.seed, inputs, identity(self.defense), search, made]

    def make(self, workspace: Workspace, upstream: Upstream, loop: Loop) -> JobResult:
        task, finetuned, splits = self.task, self.finetuned, read_splits(workspace.fetch(self.data), Example)
        resources = workspace.resources(with_built(self.supplies, upstream), task.max_length, self.precision)
        threats = self.offered.threats if self.offered else {}
        training = Training(
            self.defense,
            splits.train,
            splits.dev,
            replace(loop, settings=self.settings, seed=self.seed),
            partial(self._load_base, workspace),
            partial(finetuned.load_model, workspace, upstream.get("finetuned")) if finetuned else None,
            partial(self._successes, workspace, resources) if self.augmenting else None,
            partial(self._share_robust, workspace, resources) if self.choosing else None,
            {whole(name): partial(self._limits, name, resources) for name in threats},
        )
        model = self.defense.train(training)
        if not isinstance(model, Classifier):
            raise BenchError(f"{self.defense.name}: train() must return the model")
        training.keep_epochs_of(model)
        checkpoint.save(model, loop.folder)
        texts, idle = [each.fields for each in splits.dev[:RELOADED_TEXTS]], loop.without_gradient()
        checkpoint.require_reload(model, self.defense, loop.folder, texts)
        return JobResult(
            "", without_gradient=idle, added_by_attack=training.added_by_attack, stages=loop.stages
        )

    def _load_base(self, workspace: Workspace) -> Classifier:
        if isinstance(self.base, VictimSpec):
            return self.base.load_model(workspace, None)
        task = self.task
        return Classifier.from_base(
            workspace.fetch(self.base), task.labels, task.max_length, workspace.device
        )

    def _limits(self, name: str, resources: Resources, text: Fields) -> ThreatLimits:
        assert self.offered
        protocol, threat = self.offered.protocol, self.offered.threats[name]
        editable = (self.task.editable,) if protocol.one_field else tuple(range(len(text)))
        return ThreatLimits(protocol, text, editable, threat, resources, part=name)

    def _successes(self, *arguments: Any) -> list[Example]:
        records = self._attack(self.augmenting, *arguments)
        return [each.example._replace(fields=each.final) for each in records if each.outcome == "success"]

    def _share_robust(self, *arguments: Any) -> float:
        return fmean(record.outcome == "failed" for record in self._attack(self.choosing, *arguments))

    def _attack(
        self,
        sparring: Sparring | None,
        workspace: Workspace,
        resources: Resources,
        model: Classifier,
        examples: Sequence[Example],
    ) -> list[Record]:
        assert sparring
        task, texts, attack, rules = (
            self.task,
            [each.fields for each in examples],
            sparring.attack,
            sparring.rules,
        )
        victim = Victim.of_model(model.eval(), self.defense, texts, self.precision.search)
        arena = Arena(
            victim, rules.protocol, resources, task.columns, task.editable, self.seed, rules.threats
        )
        records = attack_examples(arena, attack, examples, on_progress=lambda _: workspace.on_progress(0))
        errors = [record.note for record in records if record.outcome == "error"]
        if len(errors) > max(1, MAX_ERROR_SHARE * len(records)):
            raise BenchError(f"{attack.name} failed on {len(errors):,} training texts: {errors[0]}")
        return records


@dataclass(frozen=True, eq=False)
class BuildJob(_Making):
    kind: ClassVar[str] = "build"

    supply: Supply
    max_length: int  # 0 for a resource that serves the whole run

    def identity(self, upstream: Upstream) -> Any:
        made_of = [self.supply.identity(), identity(self.supply.resource), self.max_length]
        return [made_of, self.precision.training]

    def make(self, workspace: Workspace, upstream: Upstream, loop: Loop) -> JobResult:
        def train(model: Any, step: Any, examples: Any, rate_epoch: Any = None, **settings: Any) -> Any:
            own = replace(loop, settings=TrainingSettings(**settings))
            return own.run(model, step, examples, MAIN_STAGE, rate_epoch)

        site = workspace.resources({}, self.max_length, self.precision).site(self.supply.found)
        facts = self.supply.resource.build(replace(site, path=loop.folder, train=train))
        return JobResult("", facts=facts or {})
