"""Finding a dataset's training and test tables: in a file, in a folder or on the Hub."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..errors import BenchError, unknown_name
from .catalog import DATASETS, FILE_SUFFIXES, DatasetSpec, file_format, file_stem, fold, local_path
from .files import read_file
from .hub import hub_splits
from .labels import has_labels
from .table import MissingColumn, Table

Splits = dict[str, Callable[[], Table]]
"""A reader for each split, so that only those in use are read."""

_TEST_SPLITS = ("test", "validation", "valid", "val", "dev")
_SHARD_SUFFIX = re.compile(r"-\d+-of-\d+(-\w+)?$")  # train-00000-of-00002.parquet


def read_tables(spec: DatasetSpec, data_dir: Path | None, *, for_training: bool) -> list[Table]:
    """[train, test], or one table: the test split alone, or a source that has no splits."""
    if data_dir is not None and (name := _built_in_name(spec)):
        wanted = [spec.train or "train"] if for_training else []
        wanted.append(spec.test or DATASETS[name].test or "test")
        return [_read_offline_copy(data_dir / name / f"{split}.jsonl.gz", spec) for split in wanted]
    path = local_path(spec.source)
    if path is not None and not path.is_dir():
        if spec.train or spec.test:
            raise BenchError(f"{path.name} is one file and has no splits: remove train and test")
        return [read_file(path, spec.columns)]
    splits = hub_splits(spec) if path is None else _folder_splits(path, spec)
    if len(splits) == 1 and not spec.test:
        return [_read_split(splits, spec.train or next(iter(splits)))]
    train_name = spec.train or "train"
    test = _read_split(splits, spec.test) if spec.test else _default_test(splits, train_name, spec)
    if test is None:
        train = _read_split(splits, train_name)
        train.notes.append(f"no test split has labels: test rows come from {train_name!r}")
        return [train]
    if for_training and spec.test and fold(spec.test) == fold(train_name):
        raise BenchError(f"dataset {spec.name!r}: train and test are both the split {spec.test!r}")
    return [_read_split(splits, train_name), test] if for_training else [test]


def _built_in_name(spec: DatasetSpec) -> str | None:
    """Matched by source, because a user's own file may be called imdb too."""
    for known in DATASETS.values():
        if (known.source, known.config) == (spec.source, spec.config) and known.name != "demo":
            return known.name
    return None


def _read_offline_copy(path: Path, spec: DatasetSpec) -> Table:
    if not path.is_file():
        raise BenchError(f"no such file: {path} (--data-dir must hold <dataset>/<split>.jsonl.gz)")
    return read_file(path, spec.columns)


def _read_split(splits: Splits, name: str) -> Table:
    for split, read in splits.items():
        if fold(split) == fold(name):
            return read()
    raise unknown_name("split", name, splits)


def _default_test(splits: Splits, train_name: str, spec: DatasetSpec) -> Table | None:
    """The first usual test split that has labels; None if the training split is all there is to use."""
    others = [fold(name) for name in splits if fold(name) != fold(train_name)]
    unlabelled: list[str] = []
    for name in (name for name in _TEST_SPLITS if name in others):
        try:
            table = _read_split(splits, name)
        except MissingColumn as error:
            if error.column != spec.label_column:
                raise
        else:
            if has_labels(table):
                table.notes += [
                    f"split {skipped!r} has no labels: {name!r} is used" for skipped in unlabelled
                ]
                return table
        unlabelled.append(name)
    if len(unlabelled) < len(others):
        raise BenchError(
            f"dataset {spec.name!r} has no labelled test or validation split: "
            f"set test to one of {', '.join(splits)} in a grid file, or give the path of one file"
        )
    return None


def _folder_splits(folder: Path, spec: DatasetSpec) -> Splits:
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        is_data = file_format(path) in FILE_SUFFIXES and not path.name.startswith((".", "~$"))
        if is_data and fold(file_stem(path)) not in ("readme", "license"):
            files.setdefault(fold(_SHARD_SUFFIX.sub("", file_stem(path))), []).append(path)
    if not files:
        raise BenchError(f"{folder} holds no split files, such as train.csv and test.csv")
    return {name: partial(_read_shards, name, paths, spec) for name, paths in files.items()}


def _read_shards(split: str, paths: list[Path], spec: DatasetSpec) -> Table:
    if len(paths) == 1:
        return read_file(paths[0], spec.columns)
    if not all(_SHARD_SUFFIX.search(file_stem(path)) for path in paths):
        raise BenchError(f"{' and '.join(path.name for path in paths)} are the same split: keep one")
    shards = [read_file(path, spec.columns) for path in paths]
    return Table(
        f"split {split!r}",
        [row for shard in shards for row in shard.rows],
        class_names=shards[0].class_names,
        notes=[note for shard in shards for note in shard.notes],
    )
