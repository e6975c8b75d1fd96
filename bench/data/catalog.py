"""Which datasets exist, and how a user names one. Light enough to import for `bench --help`."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from ..errors import BenchError, unknown_name

WORKBOOKS = (".xlsx", ".xls", ".ods")
FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", *WORKBOOKS)
_HUB_ID = re.compile(r"(?P<source>\w[\w.-]*/\w[\w.-]*)(:(?P<config>[^:/]+))?")


@dataclass(frozen=True)
class DatasetSpec:
    name: str
    source: str  # a Hub id, or a path to a file or folder
    config: str | None = None
    train: str | None = None  # None: "train"
    test: str | None = None  # None: "test" if it is labelled, else "validation"
    text_columns: tuple[str, ...] = ("text",)
    label_column: str = "label"
    labels: tuple[str, ...] = ()  # class names in id order; empty: find them in the data
    editable: str | None = None  # the column that attacks may edit; None: the last
    max_length: int = 128
    # Approximate sizes of the built-ins on the Hub, for dry runs.
    train_rows: int | None = None
    test_rows: int | None = None
    download_mb: float | None = None
    train_words: int = 30  # in a typical example
    test_words: int = 30
    overlapping: bool = False  # training rows are overlapping phrases of the same sentences
    revision: str | None = None  # on the Hub; None: the pinned one for a built-in source, else the latest
    encoding: str = "utf-8"  # of text files
    within: str | None = None  # the one split that the training, dev and test rows all come from

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise BenchError(f"dataset {self.name!r}: {problem}")

    def _problem(self) -> str | None:
        if len(self.text_columns) not in (1, 2):
            return f"name one text column, or two for pairs, not {len(self.text_columns)}"
        if len({fold(column) for column in self.columns}) < len(self.columns):
            return f"the text and label columns must all differ, but are {', '.join(self.columns)}"
        if self.editable is not None and fold(self.editable) not in map(fold, self.text_columns):
            return f"editable is {self.editable!r}, but the text columns are {', '.join(self.text_columns)}"
        if len({fold(label) for label in self.labels}) < len(self.labels):
            return f"labels names a class twice: {', '.join(self.labels)}"
        if self.max_length < 1:
            return f"max_length must be positive, not {self.max_length}"
        if self.train is not None and self.train == self.test:
            return f"train and test are both the split {self.train!r}: to divide one split, set within"
        try:
            "".encode(self.encoding)  # unlike codecs.lookup, this refuses codecs such as "hex"
        except LookupError, ValueError:
            return f"unknown encoding {self.encoding!r}: use a name such as utf-8, cp1252, latin-1 or utf-16"
        return None

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.text_columns, self.label_column)

    @property
    def editable_index(self) -> int:
        """The position in `Example.fields` of the text that attacks may edit."""
        return list(map(fold, self.text_columns)).index(fold(self.editable or self.text_columns[-1]))


def fold(name: str) -> str:
    """The form in which names are compared: case, surrounding space and Unicode form do not count."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def file_format(path: Path) -> str:
    """The suffix that tells the format: ".csv" for Reviews.CSV.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def file_stem(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


_GLUE = "nyu-mll/glue"
_SENTIMENT = ("negative", "positive")
# fmt: off
_BUILT_IN = (
    DatasetSpec(
        "sst2", _GLUE, "sst2", test="validation", text_columns=("sentence",), labels=_SENTIMENT,
        train_rows=67_349, test_rows=872, download_mb=3, train_words=10, test_words=19, overlapping=True,
    ),
    DatasetSpec(
        "ag_news", "fancyzhx/ag_news", test="test", labels=("World", "Sports", "Business", "Sci/Tech"),
        max_length=256, train_rows=120_000, test_rows=7_600, download_mb=20, train_words=40, test_words=40,
    ),
    DatasetSpec(
        "imdb", "stanfordnlp/imdb", test="test", labels=_SENTIMENT,
        max_length=256, train_rows=25_000, test_rows=25_000, download_mb=84, train_words=230, test_words=230,
    ),
    DatasetSpec(
        "qnli", _GLUE, "qnli", test="validation", text_columns=("question", "sentence"),
        labels=("entailment", "not_entailment"), editable="question",
        train_rows=104_743, test_rows=5_463, download_mb=19, train_words=36, test_words=38,
    ),
    DatasetSpec(
        "mnli", _GLUE, "mnli", test="validation_matched", text_columns=("premise", "hypothesis"),
        labels=("entailment", "neutral", "contradiction"), editable="hypothesis",
        train_rows=392_702, test_rows=9_815, download_mb=57,
    ),
    DatasetSpec(
        "qqp", _GLUE, "qqp", test="validation", text_columns=("question1", "question2"),
        labels=("not_duplicate", "duplicate"), editable="question2",
        train_rows=363_846, test_rows=40_430, download_mb=74, train_words=22, test_words=22,
    ),
    DatasetSpec("demo", str(Path(__file__).with_name("demo")), labels=_SENTIMENT, download_mb=0),
)
# fmt: on
DATASETS = {spec.name: spec for spec in _BUILT_IN}
REVISIONS = {
    "fancyzhx/ag_news": "eb185aade064a813bc0b7f42de02595523103ca4",
    "nyu-mll/glue": "bcdcba79d07bc864c1c254ccfcedcce55bcc9a8c",
    "stanfordnlp/imdb": "e6281661ce1c48d982bc483cf8a173c1bbeb5d31",
}


def dataset_spec(name_or_path: str) -> DatasetSpec:
    """The dataset meant by a built-in name, a file, a folder, or `owner/name[:config]` on the Hub."""
    if name_or_path in DATASETS:
        return DATASETS[name_or_path]
    if path := local_path(name_or_path):
        return DatasetSpec(name=path.name if path.is_dir() else file_stem(path), source=str(path))
    if hub_id := _HUB_ID.fullmatch(name_or_path):
        source, config = hub_id.group("source", "config")
        name = Path(source).name
        return DatasetSpec(name=f"{name}-{config}" if config else name, source=source, config=config)
    raise unknown_name("dataset", name_or_path, DATASETS)


def local_path(source: str) -> Path | None:
    """The file or folder that `source` names, or None if it is a name. A path to nothing is an error."""
    if not source.strip():
        raise BenchError("the dataset's name or path is empty")
    try:
        path = Path(source).expanduser()
        if path.exists():
            return path.absolute() if path.name not in ("", "..") else path.resolve()
    except (OSError, RuntimeError) as error:
        raise BenchError(f"cannot read {source}: {error}") from error
    looks_like_path = "/" in source or "\\" in source or path.suffix
    if file_format(path) in FILE_SUFFIXES or (looks_like_path and not _HUB_ID.fullmatch(source)):
        raise BenchError(f"no such file or folder: {source}")
    return None
