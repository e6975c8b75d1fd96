"""What jobs store, and the texts that training jobs read. These are dataclasses, for workers to fill in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, TypedDict

from .. import store
from ..example import Example, Fields, as_fields
from .json_file import DamagedFile, as_json, read_json, typed

REWRITE = "rewrite"  # the threat model of an attack that names none
type Outcome = Literal["success", "failed", "skipped", "error", "not_applicable"]


@dataclass(kw_only=True)
class Record:
    """One attack on one example. docs/records.md explains each field."""

    example_id: int
    label: int
    original: str | list[str]
    adversarial: str | list[str] | None = None
    outcome: Outcome = "failed"
    correct: bool | None = None
    queries: int = 0
    words: int
    words_changed: int = 0
    similarity: float | None = None
    predicted: int | None = None
    out_of_queries: bool = False
    unguided: bool | None = None
    note: str | None = None
    safe_edits: int = 0
    exhausted: bool = False
    unjudged: bool = False
    findings: dict[str, str] | None = None

    @property
    def example(self) -> Example:
        return Example(self.example_id, as_fields(self.original), self.label)

    @property
    def final(self) -> Fields:
        """The text that fooled the model, or else the original."""
        found = self.adversarial if self.outcome == "success" else None
        return as_fields(self.original if found is None else found)


@dataclass
class Verdict:
    """The meaning check's answer for one success."""

    example_id: int
    contradicts: bool


@dataclass
class Audit:
    random: bool = False
    saturated_share: float = 0.0
    tied_share: float = 0.0
    vanishing_share: float | None = None
    gives_labels: bool = False
    cut: float | None = None  # the log-odds at which a filter gives its class
    threshold: float | None = None  # the same, on the scale of the victim's own score
    other_rows: int = 0  # under evasion, the rows of other classes that it was tried on
    false_positives: int = 0  # among those


@dataclass(frozen=True)
class Precision:
    training: str = "float32"  # also for gradient attacks and the meaning check
    search: str = "float32"


@dataclass(frozen=True)
class Credit:
    """How reports present a plugin."""

    title: str | None = None  # its name in a paper's table
    paper: str | None = None
    control: bool = False  # it is there to test the benchmark, and takes no rank


@dataclass
class Stage:
    """What happened in one stage of training. Each list has an entry for each epoch."""

    name: str
    settings: dict[str, Any]  # as the stage used them
    examples: int
    trained_weights: int
    losses: list[list[float | None]] = field(default_factory=list)  # the means over equal parts of the epoch
    dev_accuracy: list[float] = field(default_factory=list)  # in percent
    attacked_dev_accuracy: list[float] = field(default_factory=list)  # if an attack chose the epoch
    kept_epoch: int = 0

    @property
    def last_loss(self) -> float | None:
        return self.losses[-1][-1] if self.losses and self.losses[-1] else None


class StoredFile(TypedDict):
    digest: str
    bytes: int


@dataclass
class JobResult:
    """Each kind of job fills in the fields that it has."""

    digest: str  # of what matters in it
    seconds: float = 0.0
    records: list[Any] | None = None  # of Record or Verdict; dropped once they are on disk
    errors: int = 0
    first_error: str | None = None
    bypassed: bool = False
    audit: Audit | None = None
    files: dict[str, StoredFile] = field(default_factory=dict)  # beside it in its folder
    without_gradient: list[str] = field(default_factory=list)
    added_by_attack: int = 0
    stages: list[Stage] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # a resource's own

    @classmethod
    def of(cls, records: list[Record] | list[Verdict], **others: Any) -> Self:
        errors = [each for each in records if isinstance(each, Record) and each.outcome == "error"]
        first = f"example {errors[0].example_id} raised an error: {errors[0].note}" if errors else None
        digest = store.digest(list(map(vars, records)))
        return cls(digest, records=records, errors=len(errors), first_error=first, **others)

    def write(self, path: Path) -> None:
        filled = {
            name: value for name, value in vars(self).items() if value or (name, value) == ("records", [])
        }
        store.write_text(path, as_json(filled) + "\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        """Without its records. Raises DamagedFile if it or a file that it lists has changed."""
        content = read_json(path)
        if "records" in content and store.digest(content.pop("records")) != content.get("digest"):
            raise DamagedFile(f"{path} was changed after it was written")
        result = typed(cls, content, path)
        for name, about in result.files.items():
            if not (path.parent / name).is_file() or (path.parent / name).stat().st_size != about["bytes"]:
                raise DamagedFile(f"{path.parent / name} is missing or cut short")
        return result


@dataclass
class Splits[Item]:
    train: list[Item]
    dev: list[Item]

    def text(self) -> str:
        return as_json(vars(self))


def read_splits[Item](path: Path, item: type[Item]) -> Splits[Item]:
    return typed(Splits[item], read_json(path), path)  # type: ignore[valid-type]


def result_path(run_dir: Path, key: str) -> Path:
    return run_dir / "records" / f"{key}.json"


def stored_paths(run_dir: Path, keys: list[str]) -> list[Path]:
    """The files of those jobs that have finished."""
    return [path for key in keys if (path := result_path(run_dir, key)).is_file()]


def read_records(path: Path) -> list[Record]:
    return typed(list[Record], read_json(path).get("records"), path)


def records_digest(path: Path) -> str:
    """Of the records as they were written, which may lack today's optional fields."""
    return store.digest(read_json(path).get("records"))


def read_verdicts(path: Path) -> dict[int, bool]:
    verdicts = typed(list[Verdict], read_json(path).get("records"), path)
    return {each.example_id: each.contradicts for each in verdicts}
