"""The keys of a grid file. See docs/grids.md."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..registry.plugin import setting

Toml = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class GridFile:
    description: str = ""
    model: str = "google-bert/bert-base-uncased"
    datasets: list[str | Toml]
    defenses: list[str | Toml]
    attacks: list[str | Toml]
    examples: int = setting(1000, ge=1)
    seeds: list[int] = field(default_factory=lambda: [0])
    protocol: str = "standard"
    split: Literal["test", "dev"] = "test"
    row_order: Literal["content", "file"] = "content"  # what the samples are drawn from
    choose_on_dev: bool = False  # of each sweep, test only the value that does best on dev
    encoding: str = "utf-8"  # of the datasets' text files
    dev_examples: int = setting(500, ge=1)
    baseline: str = "finetune"
    clean_margin: float = setting(5.0, ge=0)
    transfer: bool = True
    meaning_check: bool = False
    precision: Literal["auto", "float32"] = "auto"
    shard_size: int = setting(50, ge=1)
    needs_gpu: bool = False
    published_tables: list[Literal[1, 2, 3, 4]] = field(default_factory=list)
    training: Toml = field(default_factory=dict)
    resources: Toml = field(default_factory=dict)
    limits: Toml = field(default_factory=dict)  # changes to the protocol
    threats: dict[str, Toml] = field(default_factory=dict)  # the settings of threat models
    settings: dict[str, Toml] = field(default_factory=dict)  # by plugin or dataset
    dataset_settings: dict[str, dict[str, Toml]] = field(default_factory=dict)  # by dataset, then defense
