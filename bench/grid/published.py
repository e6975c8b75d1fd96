"""The grid that adds rows to an existing table."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..data.catalog import DATASETS, dataset_spec
from ..errors import BenchError, unknown_name
from ..plugins.defense import DEFENSES
from ..records.loaded import Results
from ..records.manifest import TRANSFER
from ..resources.resource import RESOURCES
from ..threat.protocol import PROTOCOLS
from ..threat.withheld import WITHHELD, whole
from .overrides import entry_name
from .reading import overlaid
from .schema import Toml


def grid_behind(table: Results, own: Toml, datasets: Sequence[str] | None = None) -> Toml:
    """The table's set-up, with no rows. `own` adds what it cannot hold, such as the paths of users' files."""
    facts = list(table.datasets.values())
    trained = [row for row in table.rows if row.training]
    baseline = [row for row in trained if row.defense == table.baseline] or trained
    limits = dict(table.protocol)
    # The user may have a copy of what the table names.
    sources = {key: value for key, value in table.resource_settings.items() if key in RESOURCES.names()}
    setup = {
        "datasets": list(_datasets(table, [*own.get("datasets", []), *(datasets or [])], datasets)),
        "attacks": list(_attacks(table)),
        "examples": max(each.examples for each in facts),
        "seeds": sorted({row.seed for row in baseline or table.rows}),
        "protocol": limits["name"].removesuffix(" (modified)"),
        # A limit that is newer than the table was off.
        "limits": vars(PROTOCOLS["literature"]) | limits,
        "threats": {whole(name): each.settings for name, each in table.threats.items()},
        "row_order": facts[0].row_order,
        "transfer": TRANSFER in table.attacks,
        "meaning_check": "nli" in table.resources,
        "training": table.training or (baseline[0].training if baseline else {}),
        "resources": {key: value for key, value in table.resource_settings.items() if key not in sources},
        **{key: getattr(table, key) for key in ("split", "clean_margin", "published_tables")},
    }
    optional: Toml = {"baseline": table.baseline, "dev_examples": facts[0].dev_examples}
    if goal := facts[0].goal:
        optional["evade" if goal.is_evasion else "target"] = goal.name
        optional |= goal.model_dump(include={"threshold", "false_positive_rate"})
    setup |= {key: value for key, value in optional.items() if value is not None}
    guesses: Toml = {
        "defenses": [],
        "resources": _hub_models(table) | sources,
        "dataset_settings": _defense_settings(table),
    }
    if models := [each.model.name for each in facts if each.model and each.train_rows]:
        guesses["model"] = models[0]
    if start_from := own.get("training", {}).get("start_from"):  # the table has only the end of its path
        setup["training"] = setup["training"] | {"start_from": start_from}
    return overlaid(overlaid(guesses, own), setup)


def _datasets(table: Results, own: list[Any], chosen: Sequence[str] | None) -> Iterator[str | Toml]:
    names = [each if each in table.datasets else _dataset_name(each) for each in chosen or table.datasets]
    for name in names:
        if not (facts := table.datasets.get(name)):
            raise unknown_name("dataset of the table", name, table.datasets)
        if given := [entry for entry in own if _is_source(entry, table) and _dataset_name(entry) == name]:
            yield given[0]
        elif name in DATASETS:
            yield {"name": name, **facts.model_dump(include={"max_length", "editable", "within"})}
        else:
            raise BenchError(
                f"the table's dataset {name} is not built in: describe it under that name in a file for "
                f"--grid, or give --datasets a file or folder called {name}"
            )


def _is_source(entry: str | Toml, table: Results) -> bool:
    return not (isinstance(entry, str) and entry in table.datasets)


def _dataset_name(entry: str | Toml) -> str:
    return (
        dataset_spec(entry).name
        if isinstance(entry, str)
        else entry_name(entry) or _dataset_name(entry["source"])
    )


def _attacks(table: Results) -> Iterator[Toml]:
    for name, facts in table.attacks.items():
        if facts.plugin:
            settings = dict(facts.settings)
            variant = f":{each}" if (each := settings.pop("variant", "")) else ""
            plugin = facts.plugin + variant + WITHHELD * facts.threat.endswith(WITHHELD)
            yield {"name": name, "plugin": plugin, **settings}


def _hub_models(table: Results) -> Toml:
    named = {
        name: facts.name for name, facts in table.resources.items() if facts.revision or "/" in facts.name
    }
    return {name: source for name, source in named.items() if name in RESOURCES.names() and " " not in source}


def _defense_settings(table: Results) -> dict[str, dict[str, Toml]]:
    """So that a further seed of a built-in row is the same method."""
    settings: dict[str, dict[str, Toml]] = {}
    for row in table.rows:
        if row.defense == row.plugin and row.plugin in DEFENSES.built_in_modules():
            settings.setdefault(row.dataset, {})[row.plugin] = row.settings
    return settings
