"""The keys of a grid file. See docs/grids.md."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..plugins.base import setting

Table = dict[str, Any]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True, kw_only=True)
class ResourceNames:
    synonyms: str = "counter-fitted"
    encoder: str = MINILM
    masked_lm: str = "google-bert/bert-base-uncased"
    nli: str = "facebook/bart-large-mnli"
    lm: str | None = None  # None: a pretrained one if its vocabulary fits, else one built for it
    lm_corpus: str | None = None  # None: the dataset's training texts
    lm_rows: int = setting(100_000, ge=10)
    lm_epochs: int = setting(3, ge=1)
    lm_must_beat_bigram: bool = True


@dataclass(frozen=True, kw_only=True)
class GridFile:
    description: str = ""
    model: str = "google-bert/bert-base-uncased"
    datasets: list[str | Table]
    defenses: list[str | Table]
    attacks: list[str | Table]
    examples: int = setting(1000, ge=1)
    seeds: list[int] = field(default_factory=lambda: [0])
    protocol: str = "standard"
    split: Literal["test", "dev"] = "test"
    dev_examples: int = setting(500, ge=1)
    baseline: str = "finetune"
    clean_margin: float = setting(5.0, ge=0)
    transfer: bool = True
    meaning_check: bool = False
    precision: Literal["auto", "float32"] = "auto"
    shard_size: int = setting(50, ge=1)
    needs_gpu: bool = False
    published_tables: list[Literal[1, 2, 3, 4]] = field(default_factory=list)
    training: Table = field(default_factory=dict)
    resources: Table = field(default_factory=dict)
    limits: Table = field(default_factory=dict)  # changes to the protocol
    settings: dict[str, Table] = field(default_factory=dict)  # by plugin or dataset
    dataset_settings: dict[str, dict[str, Table]] = field(default_factory=dict)  # by dataset, then defense
