"""The keys of a grid file. See docs/grids.md."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import with_config

from ..errors import BenchError
from ..registry.plugin import setting

Toml = dict[str, Any]


@with_config(coerce_numbers_to_str=True)  # a label may be a number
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
    evade: str | None = None  # attack only this class
    target: str | None = None
    threshold: float | None = None
    false_positive_rate: float | None = setting(None, gt=0, lt=1)
    head: str | None = None  # for the rows that name none
    prompt: str | None = None
    label_map: Toml = field(default_factory=dict)
    label_attacks: list[str] = field(default_factory=list)  # for models that give only labels
    http: Toml = field(default_factory=dict)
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

    def __post_init__(self) -> None:
        has_threshold, has_rate = self.threshold is not None, self.false_positive_rate is not None
        has_evade, has_target = self.evade is not None, self.target is not None
        problems = {
            "give --evade or --target, and not both": has_evade and has_target,
            "give --threshold or --false-positive-rate, and not both": has_threshold and has_rate,
            "--false-positive-rate needs --evade LABEL": has_rate and not has_evade,
            "--threshold needs --evade or --target, for the class that it decides": (
                has_threshold and not (has_evade or has_target)
            ),
        }
        if any(problems.values()):
            raise BenchError(next(filter(problems.get, problems)))
