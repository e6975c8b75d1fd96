"""Saving a trained model, and loading it back."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file

from .. import seeds
from ..errors import BenchError
from ..example import Fields
from ..models.classifier import Classifier
from ..models.network import agree
from ..plugins.defense import Defense
from .snapshot import copy_weights, write_tensors

IN_BUILD = (
    "make each lasting change to the model in `build`, and keep what it learns in parameters or buffers"
)


def weights_file(epoch: int | None) -> str:
    return "weights.safetensors" if epoch is None else f"epoch-{epoch}.safetensors"


def save_weights(model: Classifier, path: Path) -> Path:
    weights = {name: value for name, value in copy_weights(model).items() if not name.startswith("scaffold.")}
    write_tensors(path, weights)
    return path


def save(model: Classifier, folder: Path) -> None:
    save_weights(model, folder / weights_file(None))
    model.hf.config.save_pretrained(folder)
    model.tokenizer.save(folder)


def load(
    folder: Path, defense: Defense, max_length: int, device: str, epoch: int | None = None
) -> Classifier:
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    model = Classifier.from_config(config, folder, max_length, device)
    defense.build(model)
    weights = load_file(folder / weights_file(epoch))
    ours = {name: value for name, value in model.state_dict().items() if name.startswith("scaffold.")}
    if differing := sorted((weights | ours).keys() ^ model.state_dict().keys()):
        raise BenchError(
            f"{defense.name} stored other modules than its `build` adds, such as {differing[0]}: {IN_BUILD}"
        )
    model.load_state_dict(weights | ours)
    return model.to(model.device).eval().check()


def require_reload(model: Classifier, defense: Defense, folder: Path, texts: Sequence[Fields]) -> None:
    """What will be attacked is the stored model, so it must be the one that was trained."""
    logits = []
    for each in model.check(), load(folder, defense, model.tokenizer.max_length, model.device.type):
        with each.evaluating():
            seeds.seed_globals("reload")
            logits.append(torch.from_numpy(each.logits(texts)))
    if not agree(*logits):
        raise BenchError(f"{defense.name} reloads to other logits than it was trained to: {IN_BUILD}")
