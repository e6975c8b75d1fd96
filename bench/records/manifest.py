"""run.json: a run's set-up and rows, and where its records are. docs/records.md explains each field."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from .. import store
from ..assets import Asset
from ..errors import BenchError
from ..example import Example
from .json_file import MANIFEST, SUMMARY, as_json, read_json, typed
from .migrations import upgraded
from .shards import REWRITE, Audit, Credit, Precision, Stage

TRANSFER = "transfer"  # the column of replayed texts, among a manifest's attacks
type Settings = dict[str, Any]  # a plugin's own, which only its class can check


class Named(BaseModel):
    name: str
    digest: str
    revision: str | None = None

    @classmethod
    def of(cls, asset: Asset) -> Self:
        return cls(name=asset.name, digest=asset.digest, revision=asset.revision)


class ProtocolFacts(BaseModel, extra="allow"):
    """Its other fields are the protocol's rules, so that a new limit needs no change here."""

    name: str
    version: int

    @property
    def rules(self) -> Settings:
        return self.model_extra or {}


class Content(BaseModel):
    """Digests of what a dataset's figures depend on, whatever the bytes and the order of its files."""

    sample: str
    training: str | None = None
    resources: dict[str, str] = {}
    example_ids: list[int]  # in the sample's order, by which two runs' records are lined up


class GoalFacts(BaseModel):
    """A class that attacks must get out of, or else into."""

    is_evasion: bool
    label: int
    name: str
    threshold: float | None = None
    false_positive_rate: float | None = None

    def __str__(self) -> str:
        level = f" at a threshold of {self.threshold:g}" if self.threshold is not None else ""
        level += (
            f" at a false-positive rate of {self.false_positive_rate:g}" if self.false_positive_rate else ""
        )
        return f"{'evade' if self.is_evasion else 'reach'} class {self.label}{level}"


class DatasetFacts(BaseModel):
    labels: list[str]
    examples: int
    digest: str
    revision: str | None = None
    train_rows: int | None = None
    train_digest: str | None = None
    max_length: int
    editable: str
    split: str | None = None  # the source's own name for it
    within: str | None = None  # the source's one split that was divided
    model: Named | None = None
    synonym_coverage: float | None = None
    goal: GoalFacts | None = None
    row_order: str = "file"
    dev_examples: int | None = None
    content: Content | None = None
    notes: list[str] = []


class AttackFacts(BaseModel):
    plugin: str | None
    settings: Settings = {}
    digest: str
    method: str | None = None  # as `digest`, less the files of the run's resources
    notes: list[str] = []
    threat: str = REWRITE
    credit: Credit | None = None


class ThreatFacts(BaseModel):
    settings: Settings = {}
    digest: str
    ranked_at: int | None = None
    description: str
    credit: Credit = Credit()


class Sweep(BaseModel):
    series: str
    setting: str
    value: Any


class Provenance(BaseModel):
    version: str
    commit: str | None
    date: str
    libraries: dict[str, str]


class RunFacts(BaseModel):
    grid: str
    command: str
    hardware: str
    precision: Precision
    provenance: Provenance | None = None


class Setup(BaseModel):
    """What the runs of one table have in common."""

    split: str
    baseline: str | None
    clean_margin: float
    published_tables: list[int]
    protocol: ProtocolFacts
    resources: dict[str, Named]
    datasets: dict[str, DatasetFacts]
    attacks: dict[str, AttackFacts]
    threats: dict[str, ThreatFacts] = {}
    training: Settings | None = None  # the grid's own
    resource_settings: Settings = {}  # as in a grid's [resources], less the paths of files


class RowFacts(BaseModel):
    """One defense, trained on one dataset with one seed."""

    dataset: str
    defense: str
    seed: int
    plugin: str
    settings: Settings
    training: Settings
    sweep: Sweep | None = None
    chosen_from: list[str] | None = None  # the rows of its sweep, of which it did best on dev
    trained_against: str | None = None
    trained_on: list[str] = []  # the threat models whose edits it learnt from
    stages: list[Stage] | None = None
    train_seconds: float | None = None
    weights: str | None = None
    audit: Audit | None = None  # None if it did not finish
    code: str | None = None
    inputs: str | None = None
    added_by_attack: int | None = None
    without_gradient: list[str] | None = None
    credit: Credit | None = None


class StoredVictim(BaseModel):
    """What it takes to load a row's model again."""

    key: str | None = None
    epoch: int | None = None
    checkpoint: Asset | None = None
    class_order: tuple[int, ...] = ()
    head: int | None = None


class StoredCell(BaseModel):
    shards: list[str]
    digests: list[str]
    meaning: list[str]
    bypassed: bool = False
    failure: str | None


class StoredRow(RowFacts):
    victim: StoredVictim
    cells: dict[str, StoredCell]


class StoredTask(BaseModel):
    columns: tuple[str, ...]
    editable: int
    reference: tuple[Example, ...]


class Local(BaseModel):
    """What holds for one machine only, or has texts."""

    resources: dict[str, Asset] = {}
    tasks: dict[str, StoredTask] = {}
    models: list[str] = []  # the keys of all that the run trains or builds, finished or not


class Manifest(Setup, RunFacts):
    rows: list[StoredRow]
    local: Local = Local()

    def write(self, run_dir: Path) -> None:
        store.write_text(run_dir / MANIFEST, as_json(self.model_dump()) + "\n")

    @classmethod
    def read(cls, run_dir: Path) -> Self:
        if not (run_dir / MANIFEST).is_file():
            if (run_dir / SUMMARY).is_file():
                raise BenchError(
                    f"{run_dir} is a summary without texts or models: only `bench report` reads it"
                )
            raise BenchError(f"{run_dir} holds no run: it has no {MANIFEST}")
        return typed(cls, upgraded(read_json(run_dir / MANIFEST)), run_dir / MANIFEST)
