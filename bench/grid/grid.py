"""A grid with every name looked up and every setting checked."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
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
from ..training.settings import TrainingSettings
from .overrides import entry_name
from .schema import GridFile, Toml

MAX_SWEEP = 200
MAX_ROWS = 20_000  # over all datasets and seeds


@dataclass(frozen=True)
class Entrant:
    """A line of one dataset's table: a defense to train, an existing checkpoint, or a function."""

    name: str
    defense: Defense
    training: TrainingSettings
    sweep: Sweep | None = None
    epoch: int | None = None
    checkpoint: str | None = None
    function: Any = None
    label_map: dict[str, Any] = field(default_factory=dict)

    @property
    def is_trained(self) -> bool:
        return self.checkpoint is None and self.function is None


class Grid:
    def __init__(self, name: str, table: Toml) -> None:
        self.name, self.table = name, table
        self._unedited = cache(_unedited)
        self.file = file = validated(GridFile, table, "grid")
        for key in ("datasets", "defenses", "attacks", "seeds"):
            if not getattr(file, key):
                raise BenchError(f"the grid has no {key}")
        self.training = validated(TrainingSettings, file.training, "training")
        self._resource_settings = _by_resource(file.resources)
        for resource in self._resource_settings:
            self.resource(resource)
        self.protocol = self._protocol()
        self.datasets = [self._dataset(entry) for entry in file.datasets]
        self.attacks = {entry_name(entry): self._attack(entry) for entry in file.attacks}
        for threat in {*file.threats, *(attack.threat for attack in self.attacks.values())}:
            self.threat(threat)
        self._check_settings_tables()
        self.rows = {spec.name: self._rows(spec.name) for spec in self.datasets}
        _refuse_repeats("seed", file.seeds)
        _refuse_repeats("dataset", [spec.name for spec in self.datasets])
        _refuse_repeats("attack", map(entry_name, file.attacks))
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

    def plugin[Kind: Plugin](self, registry: Registry[Kind], name: str, own: Toml | None = None) -> Kind:
        """A plugin with the grid's settings for it, and then `own`."""
        cls = self._unedited(registry, name)
        variant = name.partition(":")[2]
        values = self.file.settings.get(cls.name, {}) | self.file.settings.get(name, {}) | (own or {})
        return validated(cls, values | ({"variant": variant} if variant else {}), name)

    def resource(self, name: str) -> Resource:
        return validated(self._unedited(RESOURCES, name), self._resource_settings.get(name, {}), name)

    def threat(self, name: str) -> ThreatModel:
        return validated(self._unedited(THREATS, name), self.file.threats.get(name, {}), f"threats.{name}")

    def rules(self, threat: str) -> Rules:
        """What an attack that names this threat model is held to."""
        return Rules(self.protocol, {threat: self.threat(threat)} if self.protocol.applies(threat) else {})

    def _protocol(self) -> Protocol:
        if self.file.protocol not in PROTOCOLS:
            raise unknown_name("protocol", self.file.protocol, PROTOCOLS)
        named = PROTOCOLS[self.file.protocol]
        changed = validated(Protocol, dataclasses.asdict(named) | self.file.limits, "protocol")
        if changed.meaning_gate and not changed.threat_models:
            raise BenchError("protocol.meaning_gate needs protocol.threat_models: set both, or neither")
        return named if changed == named else dataclasses.replace(changed, name=f"{named.name} (modified)")

    def _dataset(self, entry: str | Toml) -> DatasetSpec:
        own = {} if isinstance(entry, str) else dict(entry)
        base = dataset_spec(str(own.pop("source", entry_name(entry))))
        values = vars(base) | ({} if base in DATASETS.values() else {"encoding": self.file.encoding})
        values |= self.file.settings.get(own.get("name", base.name), {}) | own
        return validated(DatasetSpec, values, "dataset")

    def _attack(self, entry: str | Toml) -> Attack:
        own = {} if isinstance(entry, str) else {key: value for key, value in entry.items() if key != "name"}
        return self.plugin(ATTACKS, str(own.pop("plugin", entry_name(entry))), own)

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
        for entry in self.file.defenses:
            for row in self._expand(dataset, {"plugin": entry} if isinstance(entry, str) else dict(entry)):
                for each in _by_epoch(row):
                    rows.append(each)
                    if len(rows) * len(self.datasets) * len(self.file.seeds) > MAX_ROWS:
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
        training = validated(TrainingSettings, self.file.training | entry.training, "training")
        is_given = entry.checkpoint is not None or entry.function is not None
        plugin = entry.plugin or ("finetune" if is_given else name)
        own = self.file.dataset_settings.get(dataset, {}).get(plugin, {}) | own
        if is_given:
            defense = self.plugin(DEFENSES, plugin, own)
            if type(defense).build is not Defense.build or not (
                plugin == "finetune" or defense.acts_at_inference()
            ):
                raise BenchError(
                    f"{name}: an existing checkpoint takes only a defense that acts at inference"
                )
            yield Entrant(
                name, defense, training, None, None, entry.checkpoint, entry.function, entry.label_map
            )
        elif not entry.sweep:
            yield Entrant(name, self.plugin(DEFENSES, plugin, own), training)
        else:
            (key, values), *others = entry.sweep.items()
            if others or not 0 < len(values) <= MAX_SWEEP:
                raise BenchError(f"{name}: a sweep takes one setting and 1 to {MAX_SWEEP} values")
            for value in values:
                sweep = Sweep(series=name.replace("{}", ""), setting=key, value=value)
                shown = name.replace("{}", str(value)) if "{}" in name else f"{name} {key}={value}"
                yield Entrant(shown, self.plugin(DEFENSES, plugin, own | {key: value}), training, sweep)


@dataclass
class _Entry:
    """The keys of a table in `defenses` that are not the defense's own settings."""

    name: str = ""
    plugin: str = ""
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    training: Toml = field(default_factory=dict)
    checkpoint: str | None = None
    function: Any = None
    label_map: dict[str, Any] = field(default_factory=dict)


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
