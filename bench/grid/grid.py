"""A grid with every name looked up and every setting checked."""

import copy
import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Any

from ..data.catalog import DATASETS, DatasetSpec, dataset_spec
from ..errors import BenchError, unknown_name
from ..jobs.rules import Rules
from ..plugins.attack import ATTACKS, Attack
from ..plugins.defense import DEFENSES, Defense
from ..records.manifest import TRANSFER, Sweep
from ..records.shards import REWRITE
from ..registry.fingerprint import refuse_edited
from ..registry.plugin import Plugin
from ..registry.registry import Registry
from ..registry.validation import validated
from ..resources.resource import RESOURCES, Resource
from ..threat.model import THREATS, ThreatModel
from ..threat.protocol import PROTOCOLS, Protocol
from ..threat.withheld import OFFERED, WITHHELD, whole
from ..training.settings import CLEAN, LAST, TrainingSettings
from ..victims.endpoint import HttpSettings
from ..victims.kinds import resolve
from ..victims.source import BlackBox
from .overrides import entry_name
from .schema import GridFile, Toml
from .sweeps import choices, first_choice, named, swept

MAX_ROWS = 20_000  # over all datasets and seeds


@dataclass(frozen=True)
class Entrant:
    """A line of one dataset's table: a defense to train, an existing checkpoint, or another victim."""

    name: str
    defense: Defense
    training: TrainingSettings
    sweep: Sweep | None = None
    epoch: int | None = None
    checkpoint: str | None = None
    source: BlackBox | None = None
    label_map: dict[str, Any] = field(default_factory=dict)
    head: str | None = None
    prompt: str | None = None
    family: tuple[int, str] | None = None  # in a sweep, the place and name of the entry that it comes from
    chosen_from: list[str] | None = None
    seeds: tuple[int, ...] = ()

    @property
    def is_trained(self) -> bool:
        return self.checkpoint is None and self.source is None

    @property
    def own_model(self) -> str | None:
        """The user's classifier that it is, or starts from."""
        return self.training.start_from if self.is_trained else self.checkpoint


class Grid:
    def __init__(self, name: str, table: Toml) -> None:
        self.name, self.table = name, table
        self._unedited = cache(_unedited)
        self.file = file = validated(GridFile, table, "grid")
        for key in ("datasets", "defenses", "attacks", "seeds"):
            if not getattr(file, key):
                raise BenchError(f"the grid has no {key}")
        self.training = _training(first_choice(TrainingSettings, file.training))
        self._http = validated(HttpSettings, file.http, "http")
        self._victims: dict[int, str | BlackBox] = {}  # by the id of what the user gave
        self._resource_settings = _by_resource(file.resources)
        for resource in self._resource_settings:
            self.resource(resource)
        self.protocol = self._protocol()
        self.datasets = [self._dataset(entry) for entry in file.datasets]
        attacks = [each for entry in file.attacks for each in self._attacks(entry)]
        self.attacks = dict(attacks)
        for threat in {*file.threats, *(attack.threat for attack in self.attacks.values())}:
            self.threat(threat)
        self._check_settings_tables()
        self.rows = {spec.name: self._rows(spec.name) for spec in self.datasets}
        self._add_withheld()
        _refuse_repeats("dataset", [spec.name for spec in self.datasets])
        _refuse_repeats("attack", [name for name, _ in attacks])
        if TRANSFER in self.attacks:
            raise BenchError(f"an attack cannot be named {TRANSFER!r}")

    @property
    def all_rows(self) -> list[Entrant]:
        return [row for rows in self.rows.values() for row in rows]

    @property
    def has_transfer(self) -> bool:
        is_wanted = self.file.transfer and self.protocol.worst_case
        is_wanted &= any(attack.threat == REWRITE for attack in self.attacks.values())
        return is_wanted and any(row.is_trained for row in self.all_rows)

    def sweeps(self, dataset: str) -> list[list[Entrant]]:
        families = groupby(self.rows[dataset], lambda row: row.family)
        return [list(rows) for family, rows in families if family]

    def keep_only(self, dataset: str, sweep: list[Entrant], chosen: str) -> None:
        """Replaces a sweep by one of its rows, whose name is then the same on every dataset."""
        rows, (best,) = self.rows[dataset], [row for row in sweep if row.name == chosen]
        assert best.family and best.sweep
        name, entries = best.family[1], [entry_name(entry).replace("{}", "") for entry in self.file.defenses]
        name += f" (best {best.sweep.setting})" * (entries.count(name) > 1)
        kept = dataclasses.replace(
            best, name=name, sweep=None, family=None, chosen_from=[each.name for each in sweep]
        )
        start = rows.index(sweep[0])
        rows[start : start + len(sweep)] = [kept]
        _refuse_repeats("row", [row.name for row in rows])

    def pair_attacks(self, give_labels: Collection[bool]) -> None:
        """Adds the attacks for the models that give only labels, and drops those that then fit no row."""
        if any(give_labels) and self.file.label_attacks:
            added = dict(each for entry in self.file.label_attacks for each in self._attacks(entry))
            kept = {
                name: each
                for name, each in self.attacks.items()
                if each.reads != "scores" or not all(give_labels)
            }
            self.attacks = kept | added

    def model_of(self, row: Entrant) -> str:
        return row.own_model or self.file.model

    def plugin[Kind: Plugin](self, registry: Registry[Kind], name: str, own: Toml | None = None) -> Kind:
        """A plugin with the grid's settings for it, and then `own`."""
        cls, variant = self._unedited(registry, name), name.partition(":")[2]
        values = first_choice(cls, self._settings(name) | (own or {}))
        return validated(cls, values | ({"variant": variant} if variant else {}), name)

    def augmenting_attack(self, defense: Defense) -> Attack | None:
        """The defense's training attack. Like the defense, it is kept from the withheld edits."""
        if not (name := defense.training_attack()):
            return None
        attack = self.plugin(ATTACKS, name)
        return _held_to(attack, OFFERED) if self.threat(attack.threat).ranked_at else attack

    def choosing_attack(self, training: TrainingSettings) -> Attack | None:
        if not (name := training.choosing_attack):
            return None
        if name not in self.attacks and name.partition(":")[0] not in ATTACKS.names():
            raise unknown_name("training.keep_epoch", name, [CLEAN, LAST, *ATTACKS.names()])
        return self.attacks.get(name) or self.plugin(ATTACKS, name)

    def trained_on(self, row: Entrant) -> list[str]:
        """The threat models whose edits a row learns from."""
        if not row.is_trained:
            return []
        names = list(row.defense.training_threats())
        if unlisted := [name for name in names if not self.threat(name).ranked_at]:
            raise BenchError(f"{row.name} cannot train on {unlisted[0]!r}, whose edits cannot be listed")
        if (attack := self.augmenting_attack(row.defense)) and attack.threat.endswith(OFFERED):
            names.append(whole(attack.threat))
        return list(dict.fromkeys(names))

    def resource(self, name: str) -> Resource:
        return validated(self._unedited(RESOURCES, name), self._resource_settings.get(name, {}), name)

    def threat(self, name: str) -> ThreatModel:
        name = whole(name)
        return validated(self._unedited(THREATS, name), self.file.threats.get(name, {}), f"threats.{name}")

    def rules(self, threat: str) -> Rules:
        """What an attack that names this threat model is held to."""
        return Rules(self.protocol, {threat: self.threat(threat)} if self.protocol.applies(threat) else {})

    def _protocol(self) -> Protocol:
        if self.file.protocol not in PROTOCOLS:
            raise unknown_name("protocol", self.file.protocol, PROTOCOLS)
        usual = PROTOCOLS[self.file.protocol]
        changed = validated(Protocol, dataclasses.asdict(usual) | self.file.limits, "protocol")
        if changed.meaning_gate and not changed.threat_models:
            raise BenchError("protocol.meaning_gate needs protocol.threat_models: set both, or neither")
        if changed == usual or {"name", "version"} <= self.file.limits.keys():  # as when a table gave them
            return changed
        return dataclasses.replace(changed, name=f"{usual.name} (modified)")

    def _dataset(self, entry: str | Toml) -> DatasetSpec:
        own = {} if isinstance(entry, str) else dict(entry)
        base = dataset_spec(str(own.pop("source", entry_name(entry))))
        values = vars(base) | ({} if base in DATASETS.values() else {"encoding": self.file.encoding})
        values |= self.file.settings.get(own.get("name", base.name), {}) | own
        return validated(DatasetSpec, values, "dataset")

    def _settings(self, plugin: str) -> Toml:
        return self.file.settings.get(plugin.partition(":")[0], {}) | self.file.settings.get(plugin, {})

    def _attacks(self, entry: str | Toml) -> Iterator[tuple[str, Attack]]:
        own = {} if isinstance(entry, str) else {key: value for key, value in entry.items() if key != "name"}
        name = entry_name(entry)
        plugin = str(own.pop("plugin", name))
        is_withheld, plugin = plugin.endswith(WITHHELD), plugin.removesuffix(WITHHELD)
        for choice in choices(name, swept(ATTACKS.get(plugin), self._settings(plugin) | own)):
            attack = self.plugin(ATTACKS, plugin, own | choice)
            if is_withheld and not self.threat(attack.threat).ranked_at:
                raise BenchError(
                    f"{name}: no edits are withheld from {attack.threat}, which cannot list them"
                )
            yield named(name, choice), _held_to(attack, WITHHELD) if is_withheld else attack

    def _add_withheld(self) -> None:
        """Where some row has seen a threat model's edits, every row also faces those that it has not."""
        seen = {threat for row in self.all_rows for threat in self.trained_on(row)}
        for name, attack in list(self.attacks.items()):
            if attack.threat in seen:
                self.attacks.setdefault(name + WITHHELD, _held_to(attack, WITHHELD))

    def _check_settings_tables(self) -> None:
        datasets = {*DATASETS, *(spec.name for spec in self.datasets)}
        for name in self.file.settings:
            if name in datasets:
                if name in DATASETS:
                    self._dataset(name)
                continue
            registries: list[Registry[Any]] = [DEFENSES, ATTACKS]
            owner = next((each for each in registries if name.partition(":")[0] in each.names()), None)
            if owner is None:
                known = [*DEFENSES.names(), *ATTACKS.names(), *datasets, "grid", "training", "resources"]
                raise unknown_name("defense, attack or dataset", name, [*known, "protocol"])
            self.plugin(owner, name)
        for name, by_defense in self.file.dataset_settings.items():
            if name not in datasets:
                raise unknown_name("dataset", name, datasets)
            for defense, own in by_defense.items():
                self.plugin(DEFENSES, defense, own)

    def _rows(self, dataset: str) -> list[Entrant]:
        rows: list[Entrant] = []
        count = 0
        for place, entry in enumerate(self.file.defenses):
            own = {"plugin": entry} if isinstance(entry, str) else dict(entry)
            family = place, entry_name(own).replace("{}", "")
            for row in self._expand(dataset, own):
                for each in _by_epoch(row):
                    rows.append(dataclasses.replace(each, family=family) if each.sweep else each)
                    count += len(self.datasets) * len(each.seeds)
                    if count > MAX_ROWS:
                        raise BenchError(
                            f"the grid has more than {MAX_ROWS:,} rows over its datasets and seeds: split it"
                        )
        _refuse_repeats("row", [row.name for row in rows])
        return rows

    def _expand(self, dataset: str, own: Toml) -> Iterator[Entrant]:
        name = entry_name(own)
        if not name:
            raise BenchError("a table in `defenses` needs a `plugin`, or a `name` and a `checkpoint`")
        common = {key: own.pop(key) for key in list(own) if key in _Entry.__annotations__}
        entry = validated(_Entry, common, name)
        given = (
            self._victim(common.get("function", common.get("checkpoint")))
            if common.keys() & {"function", "checkpoint"}
            else None
        )
        is_given = given is not None
        _refuse_repeats("seed", seeds := tuple(entry.seeds or self.file.seeds))
        plugin = entry.plugin or ("finetune" if is_given else name)
        own = self.file.dataset_settings.get(dataset, {}).get(plugin, {}) | own
        shared = self.file.training | entry.training
        by_training = {} if is_given else swept(TrainingSettings, shared)
        by_defense = swept(DEFENSES.get(plugin), self._settings(plugin) | own) | entry.sweep
        # A defense may have a setting of the same name as one of training.
        labels = {f"training.{key}" if key in by_defense else key: key for key in by_training}
        for choice in choices(name, by_defense | {label: by_training[key] for label, key in labels.items()}):
            defense = self.plugin(DEFENSES, plugin, own | {key: choice[key] for key in by_defense})
            changes = {key: choice[label] for label, key in labels.items()}
            training = _training(first_choice(TrainingSettings, shared | changes))
            acts_only_at_inference = plugin == "finetune" or defense.acts_at_inference()
            if is_given and (type(defense).build is not Defense.build or not acts_only_at_inference):
                raise BenchError(
                    f"{name}: an existing checkpoint takes only a defense that acts at inference. "
                    "To train it further, name it as training.start_from"
                )
            sweep = None
            if choice:
                *others, (key, value) = choice.items()
                sweep = Sweep(series=named(name, dict(others)).replace("{}", ""), setting=key, value=value)
            if isinstance(given, BlackBox) and defense.has_own_predict():
                raise BenchError(f"{name}: {plugin} needs a checkpoint, since it calls the model itself")
            victim = (None, given) if isinstance(given, BlackBox) else (given, None)
            reading = [
                getattr(entry, key) or getattr(self.file, key) for key in ("label_map", "head", "prompt")
            ]
            row = Entrant(named(name, choice), defense, training, sweep, None, *victim, *reading)
            yield dataclasses.replace(row, seeds=seeds[:1] if is_given else seeds)

    def _victim(self, given: Any) -> str | BlackBox:
        if id(given) not in self._victims:
            self._victims[id(given)] = resolve(given, self._http)
        return self._victims[id(given)]


@dataclass
class _Entry:
    """The keys of a table in `defenses` that are not the defense's own settings."""

    name: str = ""
    plugin: str = ""
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    training: Toml = field(default_factory=dict)
    seeds: list[int] = field(default_factory=list)
    checkpoint: str | None = None
    function: Any = None
    label_map: dict[str, Any] = field(default_factory=dict)
    head: str | None = None
    prompt: str | None = None


def _training(values: Toml) -> TrainingSettings:
    return validated(TrainingSettings, values, "training")


def _held_to(attack: Attack, part: str) -> Attack:
    """A copy that may make only one part of its threat model's edits."""
    held = copy.copy(attack)
    vars(held)["threat"] = attack.threat + part
    return held


def _unedited(registry: Registry[Any], name: str) -> Any:
    refuse_edited(cls := registry.get(name))
    return cls


def resource_of(key: str) -> str | None:
    """The key NAME is a resource's `source`, and NAME_KEY any other of its settings."""
    owners = [name for name in RESOURCES.names() if f"{key}_".startswith(f"{name}_")]
    return max(owners, key=len, default=None)


def _by_resource(table: Toml) -> dict[str, Toml]:
    settings: dict[str, Toml] = {}
    for key, value in table.items():
        if not (owner := resource_of(key)):
            raise unknown_name("resource", key, RESOURCES.names())
        settings.setdefault(owner, {})[key[len(owner) + 1 :] or "source"] = value
    return settings


def _by_epoch(row: Entrant) -> Iterator[Entrant]:
    if not (row.is_trained and row.training.score_epochs):
        yield row
        return
    for epoch in range(1, row.training.epochs + 1):
        sweep = Sweep(series=row.name, setting="epoch", value=epoch)
        yield dataclasses.replace(row, name=f"{row.name} epoch={epoch}", sweep=sweep, epoch=epoch)


def _refuse_repeats(kind: str, names: Iterable[Any]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise BenchError(
                f"the grid has the {kind} {name!r} more than once: drop one, or give each its own name"
            )
