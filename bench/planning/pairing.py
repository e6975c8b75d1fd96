"""Matching a dataset's labels with the classes of existing models."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..data.catalog import fold
from ..data.load import Dataset
from ..errors import BenchError, unknown_name

_PLACEHOLDER = re.compile(r"(label_)?-?\d+")
Pairing = dict[int, int]  # from a label of the data to a class of a model


class GivenModel(NamedTuple):
    classes: Sequence[str]
    label_map: Mapping[str, Any]


def match_labels(
    data: Dataset, models: Mapping[str, GivenModel]
) -> tuple[Dataset, dict[str, tuple[int, ...]]]:
    """The data, and each model's class for each of its labels, followed by any further classes of the model.

    Data with more labels than a model has classes is put into the classes of the narrowest model.
    """
    pairings = {name: _pairing(data, model) for name, model in models.items()}
    said = [
        f"{name} is scored with these labels as its classes: {_pairs(data, models[name].classes, pairing)}"
        for name, pairing in pairings.items()
    ]
    data = replace(data, notes=[*data.notes, *said])
    if narrow := [name for name, model in models.items() if len(model.classes) < len(data.labels)]:
        narrowest = min(narrow, key=lambda name: len(models[name].classes))
        groups = pairings[narrowest]
        data = _relabelled(data, models[narrowest].classes, groups)
        for name, pairing in pairings.items():
            if _partition(pairing) != _partition(groups):
                raise BenchError(f"the label maps of {narrowest} and {name} must group the labels alike")
            pairings[name] = {groups[label]: chosen for label, chosen in pairing.items()}
    elif any(len(set(pairing.values())) < len(data.labels) for pairing in pairings.values()):
        raise BenchError(
            f"the label map must give each of {', '.join(data.labels)} its own class of the model"
        )
    return data, {name: _order(pairings[name], len(model.classes)) for name, model in models.items()}


def _pairs(data: Dataset, classes: Sequence[str], pairing: Pairing) -> str:
    return ", ".join(f"{data.labels[ours]}={classes[pairing[ours]]}" for ours in sorted(pairing))


def _pairing(data: Dataset, model: GivenModel) -> Pairing:
    ours, theirs = data.labels, model.classes
    if model.label_map:
        return _mapped(ours, theirs, model.label_map)
    if len(ours) > len(theirs):
        raise BenchError(
            f"the data has {len(ours)} classes ({', '.join(ours)}), but the model has {len(theirs)} "
            f"({', '.join(theirs)}): remove the rows that it has no class for, or give each label that "
            "occurs a class with --label-map DATA=MODEL,... Several labels may share one"
        )
    by_name = {fold(label): index for index, label in enumerate(theirs)}
    has_names = list(theirs) != [str(index) for index in range(len(theirs))]
    if has_names and all(fold(label) in by_name for label in ours):
        return {index: by_name[fold(label)] for index, label in enumerate(ours)}
    if len(ours) < len(theirs):
        raise BenchError(
            f"the data's labels ({', '.join(ours)}) do not pair with the model's {len(theirs)} classes "
            f"({', '.join(theirs)}) by name or one to one: give each label its class, for example with "
            f"--label-map {shlex.quote(_guess(ours, theirs))}"
        )
    if any(by_name.get(fold(label), index) != index for index, label in enumerate(ours) if _is_word(label)):
        raise BenchError(
            f"only some of the data's labels ({', '.join(ours)}) match the model's ({', '.join(theirs)}): "
            "pair them with --label-map DATA=MODEL,..."
        )
    return {index: index for index in range(len(ours))}


def _guess(ours: Sequence[str], theirs: Sequence[str]) -> str:
    """The class that data most often lacks is the neutral one."""
    polar = [label for label in theirs if fold(label) != "neutral"]
    pairs = zip(ours, polar if len(polar) == len(ours) else theirs, strict=False)
    return ",".join(f"{own}={their}" for own, their in pairs)


def _mapped(ours: Sequence[str], theirs: Sequence[str], label_map: Mapping[str, Any]) -> Pairing:
    """The labels that the map names, and those that have a namesake."""
    sources, targets = _by_number_or_name(ours), _by_number_or_name(theirs)
    # Where labels share classes, a bare number is no name to match by: one star is not class 1.
    chosen = {
        index: targets[fold(label)]
        for index, label in enumerate(ours)
        if fold(label) in targets and (_is_word(label) or len(ours) <= len(theirs))
    }
    for source, target in label_map.items():
        if fold(str(source)) not in sources:
            raise unknown_name("label of the data", str(source), sources)
        if fold(str(target)) not in targets:
            raise unknown_name("label of the model", str(target), targets)
        chosen[sources[fold(str(source))]] = targets[fold(str(target))]
    return chosen


def _relabelled(data: Dataset, classes: Sequence[str], groups: Pairing) -> Dataset:
    splits = data.train, data.dev, data.test
    if missing := sorted({each.label for split in splits for each in split} - groups.keys()):
        names = ", ".join(data.labels[index] for index in missing)
        raise BenchError(f"the label map gives no class to {names}: add it, or remove those rows")
    train, dev, test = ([each._replace(label=groups[each.label]) for each in split] for split in splits)
    return replace(data, labels=tuple(classes), train=train, dev=dev, test=test)


def _partition(pairing: Pairing) -> set[frozenset[int]]:
    return {frozenset(label for label in pairing if pairing[label] == each) for each in set(pairing.values())}


def _order(pairing: Pairing, count: int) -> tuple[int, ...]:
    spare = iter(sorted(set(range(count)) - set(pairing.values())))
    return tuple(pairing[label] if label in pairing else next(spare) for label in range(count))


def _is_word(label: str) -> bool:
    return not _PLACEHOLDER.fullmatch(fold(label))


def _by_number_or_name(labels: Sequence[str]) -> dict[str, int]:
    return {str(at): at for at in range(len(labels))} | {fold(name): at for at, name in enumerate(labels)}
