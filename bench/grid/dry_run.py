"""What a grid would run, download and store, worked out without downloading anything."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import store
from ..assets import Asset
from ..data.catalog import DatasetSpec, local_path
from ..data.load import Dataset
from ..example import Example
from ..jobs.base import Node
from ..models.hub import is_at_hand
from ..resources import counter_fitted
from ..resources.nltk_data import PACKAGES, in_data_dir
from .grid import Row
from .inputs import Inputs
from .schema import MINILM

MODEL_MB = {"google-bert/bert-base-uncased": 440, MINILM: 91, "facebook/bart-large-mnli": 1630}
NLTK_MB = {"tagger": 2, "tag_map": 1, "stop_words": 1}
RECORD_BYTES_PER_TOKEN = 6


class Outline(Inputs):
    """Stands in for the real inputs, and notes what they would download."""

    def config(self, name: str) -> dict[str, Any]:
        return super().config(name) if is_at_hand(name) else {}

    def _classes_of(self, row: Row, data: Dataset) -> list[str]:
        is_stand_in = not any(data.test[0].fields)
        return list(data.labels) if is_stand_in else super()._classes_of(row, data)

    def pretrained_lm(self, victim: str) -> Asset | None:
        return self.model(self.grid.resources.lm) if self.grid.resources.lm else None

    def _find_model(self, name: str) -> Asset:
        return (
            super()._find_model(name) if is_at_hand(name) else self._would_download(name, MODEL_MB.get(name))
        )

    def _find_resource(self, kind: str) -> Asset:
        if kind in PACKAGES and not in_data_dir(kind, self.data_dir):
            return self._would_download(f"NLTK's {PACKAGES[kind][0]}, unless installed", NLTK_MB[kind])
        if kind == "synonyms" and self.grid.resources.synonyms == "counter-fitted":
            return self._would_download(
                "the counter-fitted vectors, unless cached", counter_fitted.DOWNLOAD_MB
            )
        return super()._find_resource(kind)

    def _load(self, spec: DatasetSpec, for_training: bool) -> Dataset:
        if local_path(spec.source) or (self.data_dir and spec.train_rows):
            return super()._load(spec, for_training)
        self._would_download(f"the dataset {spec.name} ({spec.source}), unless cached", spec.download_mb)
        file, blank = self.grid.file, Example(0, ("",) * len(spec.text_columns), 0)
        sizes = spec.train_rows or 10_000, file.dev_examples, min(spec.test_rows or 10**6, file.examples)
        train, dev, test = ([blank] * size for size in sizes)
        return Dataset(spec.labels or ("0", "1"), train, dev, test, [])

    def _stored(self, name: str, train: list[Any], dev: list[Any]) -> Asset:
        return Asset(name, Path(), name)

    def _would_download(self, name: str, megabytes: float | None) -> Asset:
        self.found.setdefault("downloads", {})[name] = megabytes
        return Asset(name, Path(), name)


def describe(nodes: list[Node], outline: Outline) -> Iterator[str]:
    grid = outline.grid
    yield from (node.name for node in nodes)
    kinds = Counter(node.job.kind for node in nodes)
    yield f"\n{len(nodes):,} jobs: " + ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    yield f"Model {grid.file.model}, protocol {grid.protocol.name}" + ", needs a GPU" * grid.file.needs_gpu
    yield f"Up to {grid.file.examples:,} examples, seeds {grid.file.seeds}"
    yield f"Training: {_listed(vars(grid.training))}"
    datasets_by_row: dict[tuple[str, str], list[str]] = {}
    for dataset, rows in grid.rows.items():
        for row in rows:
            datasets_by_row.setdefault((row.name, _listed(row.defense.settings())), []).append(dataset)
    for (name, settings), datasets in datasets_by_row.items():
        if settings:
            yield name + f" on {', '.join(datasets)}" * (len(datasets) < len(grid.rows)) + f": {settings}"
    yield from (
        f"{name}: {_listed(each.settings())}" for name, each in grid.attacks.items() if each.settings()
    )
    downloads = outline.found.get("downloads", {})
    yield "\nIt would download:" if downloads else "\nIt would download nothing."
    yield from (f"  {name}: {_size(megabytes)}" for name, megabytes in downloads.items())
    yield "It would store, counting what is there already:"
    copies = kinds["train"] * (1 + grid.training.epochs * grid.training.score_epochs)
    each = MODEL_MB.get(grid.file.model)
    yield f"  {copies:,} checkpoints in {store.home() / 'models'}: {_size(each and copies * each)}"
    tokens = max(spec.max_length for spec in grid.datasets)
    records = (kinds["attack"] + kinds["transfer"]) * grid.file.shard_size
    yield f"  records in {outline.run_dir}: {_size(records * tokens * RECORD_BYTES_PER_TOKEN / 1e6)}"


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def _size(megabytes: float | None) -> str:
    if megabytes is None:
        return "size unknown"
    return f"about {megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"about {math.ceil(megabytes)} MB"
