"""Datasets on the Hugging Face Hub."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import BenchError
from .catalog import DatasetSpec
from .table import Table, find_columns


def hub_splits(spec: DatasetSpec) -> dict[str, Callable[[], Table]]:
    import datasets

    try:
        # From version 4 on, `datasets` has no way to run a repository's code.
        splits = datasets.load_dataset(spec.source, spec.config)
    except Exception as error:  # the Hub client, its HTTP library and Arrow share no base class
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        raise BenchError(
            f"cannot load {spec.source!r} from the Hugging Face Hub ({reason}). Without the Hub, "
            "give --data-dir for a built-in dataset, or the path of a file or folder"
        ) from error
    return {str(name): partial(_read_split, spec, str(name), split) for name, split in splits.items()}


def _read_split(spec: DatasetSpec, split_name: str, split: Any) -> Table:
    origin = f"{spec.source} ({split_name})"
    header = split.column_names
    names = [header[position] for position in find_columns(origin, header, spec.columns)]
    content = split.select_columns(names).to_dict()
    rows = zip(*(content[name] for name in names), strict=True)
    return Table(origin, list(rows), class_names=tuple(getattr(split.features[names[-1]], "names", ())))
