"""Saving a trained model, loading it back, and exporting it as an ordinary checkpoint."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ..errors import BenchError
from ..models.classifier import Classifier
from ..plugins.defense import Defense
from .snapshot import copy_weights, write_tensors


def weights_file(epoch: int | None) -> str:
    return "weights.safetensors" if epoch is None else f"epoch-{epoch}.safetensors"


def save_weights(model: Classifier, folder: Path, epoch: int | None = None) -> Path:
    weights = {name: value for name, value in copy_weights(model).items() if not name.startswith("scaffold.")}
    write_tensors(folder / weights_file(epoch), weights)
    return folder / weights_file(epoch)


def save(model: Classifier, folder: Path) -> None:
    save_weights(model, folder)
    model.hf.config.save_pretrained(folder)
    model.tokenizer.hf.save_pretrained(folder)


def load(
    folder: Path, defense: Defense, max_length: int, device: str, epoch: int | None = None
) -> Classifier:
    from transformers import AutoConfig, AutoModelForSequenceClassification

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    hf = AutoModelForSequenceClassification.from_config(config, dtype=torch.float32, trust_remote_code=False)
    model = Classifier(hf, folder, max_length, device)
    defense.build(model)
    model.load_state_dict(load_file(folder / weights_file(epoch)))
    return model.to(model.device).eval()


@torch.no_grad()
def export(model: Classifier, defense: Defense, folder: Path) -> None:
    """Writes a checkpoint for `AutoModelForSequenceClassification`, with the adapter folded into the head."""
    if defense.acts_at_inference():
        raise BenchError(f"{defense.name} acts at inference, which a plain checkpoint cannot do")
    head = model.head if isinstance(model.adapter, nn.Identity) else _folded_head(model, defense.name)
    with model.with_head(head) as hf:
        weights = hf.state_dict()
        if head.bias is not None and model.head.bias is None:
            _move_bias_into_features(weights, head, defense.name)
        hf.save_pretrained(folder, state_dict=weights)
    model.tokenizer.hf.save_pretrained(folder)


def _move_bias_into_features(weights: dict[str, Tensor], head: nn.Linear, name: str) -> None:
    """GPT-2's head has no bias, but its last LayerNorm can shift the features to the same effect."""
    shift = torch.linalg.pinv(head.weight, rtol=1e-5) @ head.bias
    if "transformer.ln_f.bias" not in weights or not torch.allclose(
        head.weight @ shift, head.bias, atol=1e-5
    ):
        raise BenchError(
            f"this architecture's head has no bias, so the adapter of {name} cannot be folded in"
        )
    weights["transformer.ln_f.bias"] = weights["transformer.ln_f.bias"] + shift
    del weights["score.bias"]


def _folded_head(model: Classifier, name: str) -> nn.Linear:
    top = nn.Sequential(model.adapter, model.head)
    head = nn.Linear(model.width, model.head.out_features, device=model.device)
    origin = torch.zeros(1, model.width, device=model.device)
    head.weight.copy_(torch.func.jacrev(top)(origin)[0, :, 0])
    head.bias.copy_(top(origin)[0])
    probes = 10 * torch.randn(64, model.width, generator=torch.Generator().manual_seed(0)).to(model.device)
    if (head(probes) - top(probes)).abs().max() > 1e-4 * top(probes).abs().max():
        raise BenchError(f"the adapter of {name} is not linear, so it cannot be folded into the head")
    return head
