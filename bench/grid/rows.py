"""From the entries of a grid's `defenses` to the rows of its tables."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..errors import BenchError
from ..plugins.defense import DEFENSES, Defense
from ..records.manifest import Sweep
from ..registry.validation import validated
from ..training.settings import TrainingSettings
from ..victims.endpoint import HttpSettings
from ..victims.kinds import resolve
from ..victims.source import BlackBox
from .configured import Configured
from .overrides import entry_name
from .schema import Toml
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


class RowReader:
    def __init__(self, grid: Configured) -> None:
        self._grid, self.file = grid, grid.file
        self._http = validated(HttpSettings, grid.file.http, "http")
        self._victims: dict[int, str | BlackBox] = {}  # by the id of what the user gave

    def read(self, dataset: str) -> list[Entrant]:
        rows: list[Entrant] = []
        count = 0
        for place, entry in enumerate(self.file.defenses):
            own = {"plugin": entry} if isinstance(entry, str) else dict(entry)
            family = place, entry_name(own).replace("{}", "")
            for row in self._expand(dataset, own):
                for each in _by_epoch(row):
                    rows.append(dataclasses.replace(each, family=family) if each.sweep else each)
                    count += len(self.file.datasets) * len(each.seeds)
                    if count > MAX_ROWS:
                        raise BenchError(
                            f"the grid has more than {MAX_ROWS:,} rows over its datasets and seeds: split it"
                        )
        refuse_repeats("row", [row.name for row in rows])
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
        refuse_repeats("seed", seeds := tuple(entry.seeds or self.file.seeds))
        plugin = entry.plugin or ("finetune" if is_given else name)
        own = self.file.dataset_settings.get(dataset, {}).get(plugin, {}) | own
        shared = self.file.training | entry.training
        by_training = {} if is_given else swept(TrainingSettings, shared)
        by_defense = swept(DEFENSES.get(plugin), self._grid.settings_of(plugin) | own) | entry.sweep
        # A defense may have a setting of the same name as one of training.
        labels = {f"training.{key}" if key in by_defense else key: key for key in by_training}
        for choice in choices(name, by_defense | {label: by_training[key] for label, key in labels.items()}):
            defense = self._grid.plugin(DEFENSES, plugin, own | {key: choice[key] for key in by_defense})
            changes = {key: choice[label] for label, key in labels.items()}
            training = training_of(shared | changes)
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


def training_of(values: Toml) -> TrainingSettings:
    return validated(TrainingSettings, first_choice(TrainingSettings, values), "training")


def _by_epoch(row: Entrant) -> Iterator[Entrant]:
    if not (row.is_trained and row.training.score_epochs):
        yield row
        return
    for epoch in range(1, row.training.epochs + 1):
        sweep = Sweep(series=row.name, setting="epoch", value=epoch)
        yield dataclasses.replace(row, name=f"{row.name} epoch={epoch}", sweep=sweep, epoch=epoch)


def refuse_repeats(kind: str, names: Iterable[Any]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise BenchError(
                f"the grid has the {kind} {name!r} more than once: drop one, or give each its own name"
            )
