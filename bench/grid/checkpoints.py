"""Checking an existing checkpoint against a dataset, and matching their labels."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..data.catalog import fold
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
            f"the data has {len(ours)} classes ({', '.join(ours)}), but the model has {len(theirs)}"
        )
    by_name = {fold(label): index for index, label in enumerate(theirs)}
    named = [label for label in map(fold, ours) if not _PLACEHOLDER.fullmatch(label)]
    if label_map:
        order = _mapped(ours, {str(index): index for index in range(len(theirs))} | by_name, label_map)
    elif all(fold(label) in by_name for label in ours):
        order = [by_name[fold(label)] for label in ours]
    elif any(
        by_name.get(fold(label), index) != index for index, label in enumerate(ours) if fold(label) in named
    ):
        raise BenchError(
            f"only some of the data's labels ({', '.join(ours)}) match the model's ({', '.join(theirs)}): "
            "pair them with --label-map DATA=MODEL,..."
        )
    else:
        order = list(range(len(ours)))
    return (*order, *(index for index in range(len(theirs)) if index not in order))


def _mapped(ours: Sequence[str], targets: Mapping[str, int], label_map: Mapping[str, Any]) -> list[int]:
    sources = {str(index): index for index in range(len(ours))} | {
        fold(name): at for at, name in enumerate(ours)
    }
    chosen = {index: targets[fold(name)] for index, name in enumerate(ours) if fold(name) in targets}
    for source, target in label_map.items():
        if fold(str(source)) not in sources:
            raise unknown_name("label of the data", str(source), sources)
        if fold(str(target)) not in targets:
            raise unknown_name("label of the model", str(target), targets)
        chosen[sources[fold(str(source))]] = targets[fold(str(target))]
    if len(set(chosen.values())) < len(ours):
        raise BenchError(f"the label map must give each of {', '.join(ours)} its own class of the model")
    return [chosen[index] for index in range(len(ours))]
