"""An epoch of our training loop beside a plain eager one that pads to the longest text."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from bench.defenses.subspace import Projector, Subspace
from torch.nn import functional as F

from bench.example import Example
from bench.jobs.hardware import probe
from bench.models.classifier import Classifier, Output
from bench.plugins.defense import DEFENSES
from bench.training.loop import MAIN_STAGE, Loop
from bench.training.settings import TrainingSettings

BATCH_SIZE = 32


def our_epoch(
    base: Path, labels: Sequence[str], examples: list[Example], name: str, precision: str, device: str
) -> float:
    defense = DEFENSES.get(name)()
    model = Classifier.from_base(base, labels, 128, device)
    defense.build(model)
    with tempfile.TemporaryDirectory() as folder:
        loop = Loop(TrainingSettings(epochs=1, batch_size=BATCH_SIZE), 0, precision, Path(folder))
        start = time.perf_counter()
        loop.run(model, defense.step, examples, MAIN_STAGE, None, defense.can_replay())
        return time.perf_counter() - start


def plain_epoch(base: Path, labels: Sequence[str], examples: list[Example], name: str, device: str) -> float:
    """For a model of BERT's architecture."""
    defense: Any = DEFENSES.get(name)()
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        base, num_labels=len(labels), use_kernels=False
    )
    model.projector = (
        Projector(model.config.hidden_size, 5, 2, False) if name == "subspace" else torch.nn.Identity()
    )
    optimizer = torch.optim.AdamW(model.to(device).train().parameters(), 2e-5)
    start = time.perf_counter()
    for at in range(0, len(examples), BATCH_SIZE):
        _, texts, classes = zip(*examples[at : at + BATCH_SIZE], strict=True)
        columns = map(list, zip(*texts, strict=True))
        batch = tokenizer(*columns, padding=True, truncation=True, max_length=128, return_tensors="pt").to(
            device
        )
        _plain_step(model, defense, batch, torch.tensor(classes, device=device))
        optimizer.step()
        optimizer.zero_grad()
    torch.zeros(1, device=device).item()  # waits for a GPU
    return time.perf_counter() - start


def _plain_step(model: Any, defense: Any, batch: Any, classes: torch.Tensor) -> None:
    ids = batch.pop("input_ids")

    def forward(delta: Any) -> Output:
        features = model.bert(inputs_embeds=model.get_input_embeddings()(ids) + delta, **batch).pooler_output
        adapted = model.projector(features)
        return Output(model.classifier(model.dropout(adapted)), features, adapted, features, features)

    if not hasattr(defense, "steps"):
        F.cross_entropy(forward(0).logits, classes).backward()
        return
    if isinstance(defense, Subspace):
        defense.subspace_loss(forward(0)).backward()
    delta = 1e-3 * torch.rand(*ids.shape, model.config.hidden_size, device=ids.device)
    for _ in range(defense.steps):
        (F.cross_entropy(forward(delta.requires_grad_()).logits, classes) / defense.steps).backward()
        delta = defense.ascend(delta, delta.grad)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)


def compare(
    base: Path, labels: Sequence[str], examples: list[Example], device: str, plain_share: float = 1.0
) -> list[dict[str, Any]]:
    """The plain loop trains on only `plain_share` of the examples."""
    rows, few = [], examples[: int(plain_share * len(examples))]
    precision = probe().precision("auto", "margin").training
    our_epoch(base, labels, examples[:BATCH_SIZE], "finetune", precision, device)  # both warm up
    plain_epoch(base, labels, examples[:BATCH_SIZE], "finetune", device)
    for name in ("finetune", "freelb", "subspace"):
        plain = len(few) / plain_epoch(base, labels, few, name, device)
        ours = len(examples) / our_epoch(base, labels, examples, name, precision, device)
        speeds = {
            "plain loop, rows/s": plain,
            f"bench in {precision}, rows/s": ours,
            "faster by": ours / plain,
        }
        rows.append({"defense": name} | {key: round(value, 1) for key, value in speeds.items()})
    return rows
