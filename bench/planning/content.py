"""What a dataset's figures depend on, apart from how its files were saved."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from .. import store
from ..example import Example
from ..records.manifest import Content
from ..resources.bundle import Resources
from .plan import DatasetPlan

_KNOWN: WeakKeyDictionary[DatasetPlan, Content] = WeakKeyDictionary()  # a manifest is written many times


def content_of(dataset: DatasetPlan) -> Content:
    if dataset not in _KNOWN:
        data, sample = dataset.prepared.data, dataset.prepared.sample
        trained = data.train[: dataset.grid.training.rows], data.dev
        _KNOWN[dataset] = Content(
            sample=store.digest(_without_ids(sample)),
            training=store.digest(list(map(_without_ids, trained))) if dataset.trains else None,
            resources=_resources(dataset, [text for example in sample for text in example.fields]),
            example_ids=[example.id for example in sample],
        )
    return _KNOWN[dataset]


def _without_ids(examples: Sequence[Example]) -> list[Any]:
    return [(example.fields, example.label) for example in examples]


def _resources(dataset: DatasetPlan, texts: list[str]) -> dict[str, str]:
    stocked = dataset.plan.stock.stocked.values()
    supplies = [each.supply for each in stocked if each.dataset is None and not each.builder]
    held = {
        each.resource.name: each.resource.content(Resources({}).site(each.found), texts) for each in supplies
    }
    return {name: store.digest(content) for name, content in held.items() if content is not None}
