"""Datasets on the Hugging Face Hub."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import BenchError
from .catalog import DatasetSpec
from .table import Table, find_columns

REVISIONS = {
    "fancyzhx/ag_news": "eb185aade064a813bc0b7f42de02595523103ca4",
    "nyu-mll/glue": "bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c",
    "stanfordnlp/imdb": "e6281661ce1c48d982bc483cf8a173c1bbeb5d31",
}


def hub_splits(spec: DatasetSpec) -> dict[str, Callable[[], Table]]:
    import datasets

    revision = spec.revision or REVISIONS.get(spec.source)
    try:
        splits = datasets.load_dataset(spec.source, spec.config, revision=revision)
    except Exception as error:  # the Hub client, its HTTP library and Arrow share no base class
        reason = " ".join(str(error).split())[:300] or type(error).__name__
        raise BenchError(
            f"cannot load {spec.source!r} from the Hugging Face Hub ({reason}). Without the Hub, "
            "give --data-dir for a built-in dataset, or the path of a file or folder"
        ) from error
    return {
        str(name): partial(_read_split, spec, str(name), split, revision) for name, split in splits.items()
    }


def _read_split(spec: DatasetSpec, split_name: str, split: Any, revision: str | None) -> Table:
    origin = f"{spec.source} ({split_name})"
    header = split.column_names
    names = [header[position] for position in find_columns(origin, header, spec.columns)]
    content = split.select_columns(names).to_dict()
    rows = zip(*(content[name] for name in names), strict=True)
    class_names = tuple(getattr(split.features[names[-1]], "names", ()))
    return Table(origin, list(rows), class_names=class_names, revision=revision)
