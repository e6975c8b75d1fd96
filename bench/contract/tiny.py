"""A tiny untrained BERT, and a grid around it that runs offline in seconds."""

import json
import re
import string
from pathlib import Path
from typing import Any

import torch

from ..data.catalog import DATASETS
from ..errors import BenchError
from ..request import Request
from ..runner import Run

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
GRID = """
extends = "demo"
model = "model"
defenses = ["finetune"]
attacks = ["textfooler"]
examples = 12
transfer = false
precision = "float32"
training = { epochs = 4, rows = 200, learning_rate = 3e-3, head_learning_rate = 3e-3 }
resources = { encoder = "./model", masked_lm = "./model", lm_epochs = 1 }

[settings]
augmentation = { rows = 16 }
ranmask = { copies = 3 }
"""


def write_tiny_model(folder: Path) -> None:
    from transformers import AutoTokenizer, BertConfig, BertForMaskedLM, logging

    logging.disable_progress_bar()
    corpus = (Path(DATASETS["demo"].source) / "train.jsonl").read_text(encoding="utf-8").lower()
    letters = string.ascii_lowercase + string.digits
    pieces = [*string.punctuation, *letters, *(f"##{letter}" for letter in letters)]
    vocabulary = list(dict.fromkeys([*SPECIAL_TOKENS, *pieces, *re.findall("[a-z]+", corpus)]))
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        BertForMaskedLM(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer"}))
    AutoTokenizer.from_pretrained(folder).save_pretrained(folder)


def write_tiny_grid(folder: Path) -> Path:
    write_tiny_model(folder / "model")
    (folder / "tiny.toml").write_text(GRID)
    return folder / "tiny.toml"


def tiny_request(grid: Path, out: Path, **options: Any) -> Request:
    return Request.for_grid(grid, {"out": out, "workers": 0, **options})


def completed(request: Request) -> Run:
    run = request.run("bench check")
    require(not run.problems, "; ".join(run.problems))
    return run


def require(condition: object, problem: str) -> None:
    if not condition:
        raise BenchError(f"check failed: {problem}")
