"""Checking an existing checkpoint against a dataset, and matching their labels."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..data.catalog import fold
from ..data.load import Dataset
from ..errors import BenchError, unknown_name

_PLACEHOLDER = re.compile(r"(label_)?-?\d+")


def model_labels(name: str, config: Mapping[str, Any]) -> list[str]:
    """The checkpoint's class names. Refuses a model that does not pick one class for each text."""
    by_id = {int(index): str(label) for index, label in config.get("id2label", {}).items()}
    count = len(by_id) or config.get("num_labels", 2)
    if config.get("problem_type") == "multi_label_classification":
        raise BenchError(f"{name} is a multi-label model; only single-label classifiers can be attacked")
    if config.get("problem_type") == "regression" or count == 1:
        raise BenchError(f"{name} is a regression model; only single-label classifiers can be attacked")
    if not any("Classification" in kind for kind in config.get("architectures") or ["Classification"]):
        raise BenchError(
            f"{name} is not a trained classifier but a {config['architectures'][0]}: see `bench run`"
        )
    return [by_id.get(index, str(index)) for index in range(count)]


def class_order(ours: Sequence[str], theirs: Sequence[str], label_map: Mapping[str, Any]) -> tuple[int, ...]:
    """The model's class for each of the data's, followed by any further classes of the model."""
    if len(ours) > len(theirs):
        raise BenchError(
            f"the data has {len(ours)} classes ({', '.join(ours)}), but the model has {len(theirs)} "
            f"({', '.join(theirs)}): remove the rows that it has no class for, or give each label that "
            "occurs a class with --label-map DATA=MODEL,... Several labels may share one"
        )
    by_name = {fold(label): index for index, label in enumerate(theirs)}
    if label_map:
        namesakes = {name: name for name in ours if fold(name) in _by_number_or_name(theirs)}
        chosen = _mapped(ours, theirs, namesakes | dict(label_map))
        if len(set(chosen.values())) < len(ours):
            raise BenchError(f"the label map must give each of {', '.join(ours)} its own class of the model")
        order = [chosen[index] for index in range(len(ours))]
    elif all(fold(label) in by_name for label in ours):
        order = [by_name[fold(label)] for label in ours]
    elif any(by_name.get(fold(label), index) != index for index, label in enumerate(ours) if _is_word(label)):
        raise BenchError(
            f"only some of the data's labels ({', '.join(ours)}) match the model's ({', '.join(theirs)}): "
            "pair them with --label-map DATA=MODEL,..."
        )
    else:
        order = list(range(len(ours)))
    return (*order, *(index for index in range(len(theirs)) if index not in order))


def relabelled(data: Dataset, theirs: Sequence[str], label_map: Mapping[str, Any]) -> Dataset:
    """The data in the model's own classes, for when it has more labels than the model has."""
    # Here a bare number is no name to match by: one star is not class 1.
    namesakes = {name: name for name in data.labels if _is_word(name) and fold(name) in map(fold, theirs)}
    chosen = _mapped(data.labels, theirs, namesakes | dict(label_map))
    splits = data.train, data.dev, data.test
    if missing := sorted({each.label for split in splits for each in split} - chosen.keys()):
        names = ", ".join(data.labels[index] for index in missing)
        raise BenchError(f"the label map gives no class to {names}: add it, or remove those rows")
    train, dev, test = ([each._replace(label=chosen[each.label]) for each in split] for split in splits)
    pairs = ", ".join(f"{data.labels[ours]} as {theirs[chosen[ours]]}" for ours in sorted(chosen))
    return Dataset(tuple(theirs), train, dev, test, [*data.notes, f"the label map reads {pairs}"])


def _mapped(ours: Sequence[str], theirs: Sequence[str], label_map: Mapping[str, Any]) -> dict[int, int]:
    """The model's class for those of ours that the map names."""
    sources, targets = _by_number_or_name(ours), _by_number_or_name(theirs)
    chosen = {}
    for source, target in label_map.items():
        if fold(str(source)) not in sources:
            raise unknown_name("label of the data", str(source), sources)
        if fold(str(target)) not in targets:
            raise unknown_name("label of the model", str(target), targets)
        chosen[sources[fold(str(source))]] = targets[fold(str(target))]
    return chosen


def _is_word(label: str) -> bool:
    return not _PLACEHOLDER.fullmatch(fold(label))


def _by_number_or_name(labels: Sequence[str]) -> dict[str, int]:
    return {str(at): at for at in range(len(labels))} | {fold(name): at for at, name in enumerate(labels)}
