"""A tiny BERT, and a grid around it that runs offline in seconds."""

import json
import re
import string
from collections import Counter
from pathlib import Path
from typing import Any

import torch

from ..data.catalog import DATASETS
from ..data.load import load_dataset
from ..errors import BenchError
from ..execution.placement import Placement
from ..execution.run import run_grid
from ..grid.grid import Grid
from ..grid.reading import read_grid
from ..planning.plan import Plan

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
GRID = """
extends = "demo"
model = "model"
defenses = ["finetune"]
attacks = ["textfooler"]
examples = 12
shard_size = 20
transfer = false
precision = "float32"
training = { epochs = 4, learning_rate = 3e-3, head_learning_rate = 3e-3 }
resources = { encoder = "./model", masked_lm = "./model", gate = "./gate", lm_epochs = 1 }

[settings]
augmentation = { rows = 16 }
gbda = { soft_samples = 2 }
ranmask = { copies = 3 }
"""


def write_tiny_model(folder: Path) -> None:
    from transformers import AutoTokenizer, BertConfig, BertForMaskedLM, logging

    logging.disable_progress_bar()
    data = load_dataset(DATASETS["demo"], data_dir=None, for_training=True)
    leanings: Counter[str] = Counter()
    for example in data.test + data.train + data.dev:
        leanings.update(dict.fromkeys(re.findall("[a-z]+", example.fields[0].lower()), 2 * example.label - 1))
    letters = string.ascii_lowercase + string.digits
    pieces = [*string.punctuation, *letters, *(f"##{letter}" for letter in letters)]
    vocabulary = list(dict.fromkeys([*SPECIAL_TOKENS, *pieces, *leanings]))
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
        initializer_range=0.1,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = BertForMaskedLM(config)
    # In place of pretraining, which label each word leans to. A model that learnt nothing would test little.
    lean = torch.tensor([leanings[word] for word in vocabulary]).clamp(-3, 3)
    model.get_input_embeddings().weight.data[:, :8] += 0.1 * lean[:, None]
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer"}))
    AutoTokenizer.from_pretrained(folder).save_pretrained(folder)


def write_tiny_nli(base: Path, folder: Path, verdict: str = "entailment") -> Path:
    """An NLI model that gives every pair the same verdict."""
    from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification

    classes = ["entailment", "neutral", "contradiction"]
    config = BertConfig.from_pretrained(base, num_hidden_layers=1, id2label=dict(enumerate(classes)))
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = BertForSequenceClassification(config)
    model.classifier.bias.data[classes.index(verdict)] = 50
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(base).save_pretrained(folder)
    return folder


def write_tiny_grid(folder: Path) -> Path:
    write_tiny_model(folder / "model")
    write_tiny_nli(folder / "model", folder / "gate")
    (folder / "tiny.toml").write_text(GRID)
    return folder / "tiny.toml"


def tiny_grid(path: Path, **changes: Any) -> Grid:
    return Grid("tiny", read_grid(str(path)) | changes)


def completed(grid: Grid, out: Path) -> Plan:
    with run_grid(grid, out, None, Placement(workers=0), "bench check") as plan:
        require(not plan.problems, "; ".join(plan.problems))
        return plan


def require(condition: object, problem: str) -> None:
    if not condition:
        raise BenchError(f"check failed: {problem}")
