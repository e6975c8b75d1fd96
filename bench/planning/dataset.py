"""One dataset of a grid: loaded, paired with the classes of the given models, and sampled."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean

from ..data.catalog import DatasetSpec, fold, local_path
from ..data.load import Dataset, absent_classes, load_dataset
from ..errors import BenchError, unknown_name
from ..example import Example, Fields
from ..grid.grid import Grid
from ..grid.rows import Entrant
from ..jobs.victims import Task
from ..records.shards import Splits
from ..resources.finder import Finder
from ..victims.threshold import require_enough
from .given import OwnModel, own_model
from .pairing import match_labels

REFERENCE_EXAMPLES = 200  # the first of the split, whatever the grid's sample size
TOKENS_PER_WORD = 1.25
CALIBRATION_ROWS, CALIBRATION_HITS = 1000, 20  # at least so many rows, and enough for so many false positives


class Prepared:
    def __init__(self, grid: Grid, finder: Finder, spec: DatasetSpec, for_training: bool) -> None:
        self.grid, self.finder, self.spec, file = grid, finder, spec, grid.file
        self.data = self._load(for_training or file.split == "dev")
        if not getattr(self.data, file.split) or (for_training and not self.data.dev):
            raise BenchError(f"{spec.name} has too few rows to train on, choose a checkpoint and attack")
        self.own_models: dict[str, OwnModel] = {}
        self.data, self.class_orders = self.matched(grid.rows[spec.name])
        data, split = self.data, getattr(self.data, file.split)
        evade, target = self._label(file.evade), self._label(file.target)
        attacked = [each for each in split if evade in (None, each.label) and each.label != target]
        attacked = split if self._is_stand_in else attacked
        if not attacked:
            raise BenchError(
                f"{spec.name} has no row to attack: check the label that --evade or --target names"
            )
        self.sample: list[Example] = attacked[: file.examples]
        self.others = self._others(split, evade)
        reference = tuple(split[:REFERENCE_EXAMPLES])
        self.task = Task(
            spec.text_columns, spec.editable_index, data.labels, spec.max_length, reference, evade, target
        )
        data.notes += absent_classes(data.labels, attacked, file.examples, "the attacked sample")
        if for_training and (rows := grid.training.rows):
            data.notes += absent_classes(data.labels, data.train, rows, "the training rows")
        self.training_data = cache(
            lambda rows: finder.save("training data", Splits(data.train[:rows], data.dev).text())
        )

    def matched(self, rows: Sequence[Entrant]) -> tuple[Dataset, dict[str, tuple[int, ...]]]:
        own = [row for row in rows if row.own_model or row.source]
        for row in own:
            self.own_models[row.name] = own_model(row, self.finder, self.spec, self.data, self._is_stand_in)
        return match_labels(self.data, {row.name: self.own_models[row.name].pairing for row in own})

    def texts(self) -> Splits[Fields]:
        """Those to train on, or else the attacked ones with no dev texts."""
        data = self._load(True) if not self.data.train and self.spec.train_rows else self.data
        return Splits(*([each.fields for each in split] for split in (data.train or data.test, data.dev)))

    def lengths(self, is_training: bool) -> tuple[float, float]:
        """The editable words and the tokens that the model reads, in a typical example."""
        spec, examples = self.spec, (is_training and self.data.train[:1000]) or self.sample
        if self._is_stand_in:
            words = [[spec.train_words if is_training else spec.test_words]]
            editable = words[0][0] / len(spec.text_columns)
        else:
            words = [[len(text.split()) for text in each.fields] for each in examples]
            editable = fmean(each[spec.editable_index] for each in words)
        most = spec.max_length / TOKENS_PER_WORD
        return min(editable, most), 2 + TOKENS_PER_WORD * fmean(min(sum(each), most) for each in words)

    @property
    def _is_stand_in(self) -> bool:
        """A dry run has empty texts in place of those that it would download."""
        return not any(self.data.test[0].fields)

    def _label(self, name: str | None) -> int | None:
        """A label of the data, by its own name or by that of the class that a model has for it."""
        if name is None:
            return None
        labels = self.data.labels
        known = {
            fold(self.own_models[row].pairing.classes[output]): label
            for row, order in self.class_orders.items()
            for label, output in enumerate(order)
        }
        known = (
            {str(at): at for at in range(len(labels))}
            | known
            | {fold(each): at for at, each in enumerate(labels)}
        )
        if fold(name) not in known and not (self._is_stand_in or self.finder.dry_run):
            raise unknown_name("label", name, known)
        return known.get(fold(name))  # a dry run may not know the model's classes

    def _others(self, split: list[Example], evade: int | None) -> tuple[Fields, ...]:
        """The texts on which false positives are counted."""
        if evade is None or self._is_stand_in:
            return ()
        texts, rate = (
            [each.fields for each in split if each.label != evade],
            self.grid.file.false_positive_rate,
        )
        if rate:
            require_enough(len(texts), rate)
        return tuple(texts[: max(CALIBRATION_ROWS, math.ceil(CALIBRATION_HITS / (rate or 1)))])

    def _load(self, for_training: bool) -> Dataset:
        spec, finder, file = self.spec, self.finder, self.grid.file
        if not finder.dry_run or local_path(spec.source) or (finder.data_dir and spec.train_rows):
            mapped = [label for row in self.grid.rows[spec.name] for label in row.label_map]
            return load_dataset(
                spec, finder.data_dir, for_training, file.dev_examples, 0, mapped, file.row_order
            )
        finder.downloads[f"the dataset {spec.name} ({spec.source}), unless cached"] = spec.download_mb
        sizes = spec.train_rows or 10_000, file.dev_examples, min(spec.test_rows or 10**6, file.examples)
        train, dev, test = ([Example(0, ("",) * len(spec.text_columns), 0)] * size for size in sizes)
        return Dataset(spec.labels or ("0", "1"), train, dev, test, [])
