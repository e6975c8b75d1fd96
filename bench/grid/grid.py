"""A grid with every name looked up and every setting checked."""

import copy
import dataclasses
from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Any

from ..data.catalog import DATASETS, DatasetSpec, dataset_spec
from ..errors import BenchError, unknown_name
from ..jobs.rules import Rules
from ..plugins.attack import ATTACKS, Attack
from ..plugins.defense import DEFENSES, Defense
from ..records.manifest import TRANSFER
from ..records.shards import REWRITE
from ..registry.registry import Registry
from ..registry.validation import validated
from ..threat.protocol import PROTOCOLS, Protocol
from ..threat.withheld import OFFERED, WITHHELD, whole
from ..training.settings import CLEAN, LAST, TrainingSettings
from .configured import Configured
from .overrides import entry_name
from .rows import Entrant, RowReader, refuse_repeats, training_of
from .schema import GridFile, Toml
from .sweeps import choices, named, swept


class Grid(Configured):
    def __init__(self, name: str, table: Toml) -> None:
        self.name, self.table = name, table
        super().__init__(file := validated(GridFile, table, "grid"))
        for key in ("datasets", "defenses", "attacks", "seeds"):
            if not getattr(file, key):
                raise BenchError(f"the grid has no {key}")
        self.training = training_of(file.training)
        self.protocol = self._protocol()
        self.datasets = [self._dataset(entry) for entry in file.datasets]
        attacks = [each for entry in file.attacks for each in self._attacks(entry)]
        self.attacks = dict(attacks)
        for threat in {*file.threats, *(attack.threat for attack in self.attacks.values())}:
            self.threat(threat)
        self._check_settings_tables()
        reader = RowReader(self)
        self.rows = {spec.name: reader.read(spec.name) for spec in self.datasets}
        self._add_withheld()
        refuse_repeats("dataset", [spec.name for spec in self.datasets])
        refuse_repeats("attack", [name for name, _ in attacks])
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
        refuse_repeats("row", [row.name for row in rows])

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

    def _attacks(self, entry: str | Toml) -> Iterator[tuple[str, Attack]]:
        own = {} if isinstance(entry, str) else {key: value for key, value in entry.items() if key != "name"}
        name = entry_name(entry)
        plugin = str(own.pop("plugin", name))
        is_withheld, plugin = plugin.endswith(WITHHELD), plugin.removesuffix(WITHHELD)
        for choice in choices(name, swept(ATTACKS.get(plugin), self.settings_of(plugin) | own)):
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


def _held_to(attack: Attack, part: str) -> Attack:
    """A copy that may make only one part of its threat model's edits."""
    held = copy.copy(attack)
    vars(held)["threat"] = attack.threat + part
    return held
