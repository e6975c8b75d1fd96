"""Finding a dataset's training and test sheets: in a file, in a folder or on the Hub."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import BenchError, unknown_name
from .catalog import DATASETS, FILE_SUFFIXES, WORKBOOKS, DatasetSpec, file_format, file_stem, fold, local_path
from .columns import MissingColumn
from .formats import read_file
from .from_hub import hub_splits
from .labels import UNLABELLED
from .sheet import Sheet, SplitReaders

_TEST_SPLITS = ("test", "validation", "valid", "val", "dev")
_SHARD_SUFFIX = re.compile(r"-\d+-of-\d+(-\w+)?$")  # train-00000-of-00002.parquet
# By source, because a user's own file may be called imdb too.
_BUILT_IN = {(spec.source, spec.config): spec for spec in DATASETS.values() if spec.name != "demo"}


def read_sheets(spec: DatasetSpec, data_dir: Path | None, *, for_training: bool) -> list[Sheet]:
    """[train, test], or one sheet: the test split alone, or a source that has no splits."""
    if data_dir is not None and (known := _BUILT_IN.get((spec.source, spec.config))):
        wanted = [spec.train or "train"] if for_training else []
        wanted = [spec.within] if spec.within else [*wanted, spec.test or known.test or "test"]
        folder = data_dir / known.name
        copies = _folder_splits(folder, replace(spec, encoding="utf-8")) if folder.is_dir() else {}
        if missing := [split for split in wanted if fold(split) not in copies]:
            raise BenchError(
                f"no such file: {folder / missing[0]}.jsonl.gz (--data-dir must hold <dataset>/<split>, "
                "in any format)"
            )
        return [_read_split(copies, split) for split in wanted]
    path = local_path(spec.source)
    if path is not None and not path.is_dir():
        if spec.train or spec.test or spec.within:
            raise BenchError(f"{path.name} is one file and has no splits: remove train, test and within")
        return [read_file(path, spec.columns, spec.encoding)]
    splits = hub_splits(spec) if path is None else _folder_splits(path, spec)
    if spec.within or (len(splits) == 1 and not spec.test):
        return [_read_split(splits, spec.within or spec.train or next(iter(splits)))]
    train_name = spec.train or "train"
    test = _read_split(splits, spec.test) if spec.test else _default_test(splits, train_name, spec)
    if test is None:
        train = _read_split(splits, train_name)
        train.notes.append(f"no test split has labels: test rows come from {train_name!r}")
        return [train]
    if for_training and spec.test and fold(spec.test) == fold(train_name):
        raise BenchError(f"dataset {spec.name!r}: train and test are both the split {spec.test!r}")
    return [_read_split(splits, train_name), test] if for_training else [test]


def _read_split(splits: SplitReaders, name: str) -> Sheet:
    for split, read in splits.items():
        if fold(split) == fold(name):
            return replace(read(), split=split)
    raise unknown_name("split", name, splits)


def _default_test(splits: SplitReaders, train_name: str, spec: DatasetSpec) -> Sheet | None:
    """The first usual test split that has labels; None if the training split is all there is to use."""
    others = [fold(name) for name in splits if fold(name) != fold(train_name)]
    unlabelled: list[str] = []
    for name in (name for name in _TEST_SPLITS if name in others):
        try:
            sheet = _read_split(splits, name)
        except MissingColumn as error:
            if error.column != spec.label_column:
                raise
        else:
            if set(sheet.labels) - {None, UNLABELLED}:
                sheet.notes += [f"split {each!r} has no labels: {name!r} is used" for each in unlabelled]
                return sheet
        unlabelled.append(name)
    if len(unlabelled) < len(others):
        raise BenchError(
            f"dataset {spec.name!r} has no labelled test or validation split: "
            f"set test to one of {', '.join(splits)} in a grid file, or give the path of one file"
        )
    return None


def _folder_splits(folder: Path, spec: DatasetSpec) -> SplitReaders:
    paths = [
        path
        for path in sorted(folder.iterdir())
        if file_format(path) in FILE_SUFFIXES
        and not path.name.startswith((".", "~$"))
        and fold(file_stem(path)) not in ("readme", "license")
    ]
    files: dict[str, list[Path]] = {}
    has_others = any(file_format(path) not in WORKBOOKS for path in paths)
    for path in sorted(paths, key=lambda path: file_format(path) in WORKBOOKS):
        name = fold(_SHARD_SUFFIX.sub("", file_stem(path)))
        # A workbook beside other data files is usually what they were exported from, or notes on them.
        is_spare = name in files or name not in ("train", *_TEST_SPLITS)
        if not (file_format(path) in WORKBOOKS and is_spare and has_others):
            files.setdefault(name, []).append(path)
    if not files:
        raise BenchError(f"{folder} holds no split files, such as train.csv and test.csv")
    return {name: partial(_read_shards, name, paths, spec) for name, paths in files.items()}


def _read_shards(split: str, paths: list[Path], spec: DatasetSpec) -> Sheet:
    if len(paths) == 1:
        return read_file(paths[0], spec.columns, spec.encoding)
    if not all(_SHARD_SUFFIX.search(file_stem(path)) for path in paths):
        raise BenchError(f"{' and '.join(path.name for path in paths)} are the same split: keep one")
    shards = [read_file(path, spec.columns, spec.encoding) for path in paths]
    rows = [row for shard in shards for row in shard.rows]
    notes = [note for shard in shards for note in shard.notes]
    return Sheet(f"split {split!r}", rows, class_names=shards[0].class_names, notes=notes)
