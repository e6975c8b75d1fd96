"""Datasets on the Hugging Face Hub."""

from dataclasses import replace
from functools import partial

from .. import hub
from ..errors import BenchError, one_line
from .catalog import REVISIONS, DatasetSpec
from .columns import read_arrow
from .sheet import Sheet, SplitReaders


def hub_splits(spec: DatasetSpec) -> SplitReaders:
    import datasets

    hub.cap_timeout()
    revision = spec.revision or REVISIONS.get(spec.source)
    try:
        splits = datasets.load_dataset(spec.source, spec.config, revision=revision)
    except Exception as error:  # the Hub client, its HTTP library and Arrow share no base class
        reason = one_line(error)[:300] or type(error).__name__
        raise BenchError(
            f"cannot load {spec.source!r} from the Hugging Face Hub ({reason}). Without the Hub, "
            "give --data-dir for a built-in dataset, or the path of a file or folder"
        ) from error

    def read(name: str) -> Sheet:
        schema, select = splits[name].features.arrow_schema, splits[name].data.select
        return replace(read_arrow(f"{spec.source} ({name})", schema, select, spec.columns), revision=revision)

    return {str(name): partial(read, name) for name in splits}
