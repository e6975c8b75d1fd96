"""One dataset of a grid: loaded, paired with the classes of the given models, and sampled."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean

from ..data.catalog import DatasetSpec, local_path
from ..data.load import Dataset, absent_classes, load_dataset
from ..errors import BenchError
from ..example import Example, Fields
from ..grid.grid import Entrant, Grid
from ..jobs.victims import Task
from ..records.shards import Splits
from ..resources.finder import Finder
from ..victims.victim import first_scores
from .pairing import GivenModel, match_labels, model_labels

REFERENCE_EXAMPLES = 200  # the first of the split, whatever the grid's sample size
TOKENS_PER_WORD = 1.25


class Prepared:
    def __init__(self, grid: Grid, finder: Finder, spec: DatasetSpec, for_training: bool) -> None:
        self.grid, self.finder, self.spec, file = grid, finder, spec, grid.file
        self.data = self._load(for_training or file.split == "dev")
        if not getattr(self.data, file.split) or (for_training and not self.data.dev):
            raise BenchError(f"{spec.name} has too few rows to train on, choose a checkpoint and attack")
        self.data, self.class_orders = self.matched(grid.rows[spec.name])
        data, split = self.data, getattr(self.data, file.split)
        self.sample: list[Example] = split[: file.examples]
        reference = tuple(split[:REFERENCE_EXAMPLES])
        self.task = Task(spec.text_columns, spec.editable_index, data.labels, spec.max_length, reference)
        data.notes += absent_classes(data.labels, split, file.examples, "the attacked sample")
        if for_training and (rows := grid.training.rows):
            data.notes += absent_classes(data.labels, data.train, rows, "the training rows")
        self.training_data = cache(
            lambda rows: finder.save("training data", Splits(data.train[:rows], data.dev).text())
        )

    def matched(self, rows: Sequence[Entrant]) -> tuple[Dataset, dict[str, tuple[int, ...]]]:
        own = [row for row in rows if row.own_model or row.function]
        given = {row.name: GivenModel(self._classes_of(row), row.label_map) for row in own}
        return match_labels(self.data, given)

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

    def _classes_of(self, row: Entrant) -> list[str]:
        if self._is_stand_in:
            return list(self.data.labels)
        if row.own_model:
            config = self.finder.config(row.own_model) or {"num_labels": len(self.data.labels)}
            return model_labels(row.own_model, config)
        texts = [example.fields for example in self.data.test[:REFERENCE_EXAMPLES]]
        return [str(index) for index in range(first_scores(row.function, texts).shape[1])]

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
