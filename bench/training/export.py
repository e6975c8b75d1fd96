"""Writing a trained model as an ordinary checkpoint, with what its defense added folded into the weights."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from .. import store
from ..errors import BenchError
from ..example import Fields
from ..models.classifier import Classifier
from ..models.network import agree
from ..plugins.defense import Defense


@torch.no_grad()
def export(model: Classifier, defense: Defense, folder: Path, texts: Sequence[Fields]) -> None:
    """Writes for `AutoModelForSequenceClassification`, but only if that scores `texts` as `model` does."""
    from transformers import logging

    if defense.acts_at_inference():
        raise BenchError(f"{defense.name} acts at inference, which a plain checkpoint cannot do")
    length = model.tokenizer.max_length
    with store.atomic(folder) as scratch, model.evaluating():
        model.tokenizer.save(scratch)
        logging.disable_progress_bar()
        plain = Classifier.from_config(copy.deepcopy(model.hf.config), scratch, length, "cpu")
        _copy_layers(model, plain, defense.name)
        head = _folded_head(model, defense.name)
        with plain.with_head(head) as hf:
            weights = hf.state_dict()
            if plain.head.bias is None:
                _move_bias_into_features(weights, head, defense.name)
            try:
                hf.save_pretrained(scratch, state_dict=weights)
            except SafetensorError as error:
                raise OSError(str(error)) from error
        written = Classifier.from_checkpoint(scratch, length, "cpu").eval()
        if not agree(*(torch.from_numpy(each.logits(texts)) for each in (written, model))):
            raise _cannot_fold(defense.name, "a plain checkpoint gives other logits")


def _cannot_fold(name: str, cause: str) -> BenchError:
    return BenchError(f"cannot save {name}, since {cause}: use it through bench.load_defense")


def _copy_layers(model: Classifier, plain: Classifier, name: str) -> None:
    """A layer that was wrapped, as by LoRA, gets the weights that compute what the wrapper does."""
    from transformers.pytorch_utils import Conv1D

    source: Any = model.hf.get_base_model() if hasattr(model.hf, "get_base_model") else model.hf
    for path, layer in plain.hf.named_modules():
        own = dict(layer.named_parameters(recurse=False)) | dict(layer.named_buffers(recurse=False))
        if not own:
            continue
        try:
            theirs = source.get_submodule(path)
            if type(theirs) is type(layer) or not isinstance(layer, nn.Linear | Conv1D | nn.Embedding):
                values = {key: getattr(theirs, key) for key in own}
            elif isinstance(layer, nn.Embedding):
                values = {"weight": theirs(torch.arange(layer.num_embeddings, device=model.device))}
            else:
                is_linear = isinstance(layer, nn.Linear)
                weight, bias = _affine(theirs, own["weight"].shape[is_linear], model.device)
                values = {"weight": weight if is_linear else weight.T, "bias": bias}
            for key, value in own.items():
                value.copy_(values[key])
        except (AttributeError, RuntimeError) as error:
            raise _cannot_fold(name, f"it changes the shape of the model at {path}") from error


def _affine(function: Callable[[Tensor], Tensor], width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The weight and bias of `function`, if it is linear."""
    values = function(torch.cat([torch.zeros(1, width), torch.eye(width)]).to(device)).cpu()
    return (values[1:] - values[0]).T, values[0]


def _folded_head(model: Classifier, name: str) -> nn.Linear:
    top = nn.Sequential(model.adapter, model.head)
    weight, bias = _affine(top, model.width, model.device)
    if isinstance(model.adapter, nn.Identity) and type(model.head) is nn.Linear:
        weight = model.head.weight  # with no rounding
    head = nn.Linear(model.width, len(bias))
    head.load_state_dict({"weight": weight, "bias": bias})
    probes = 10 * torch.randn(64, model.width, generator=torch.Generator().manual_seed(0))
    expected = top(probes.to(model.device)).cpu()
    if (head(probes) - expected).abs().max() > 1e-4 * expected.abs().max():
        raise _cannot_fold(name, "its adapter or head is not linear")
    return head


def _move_bias_into_features(weights: dict[str, Tensor], head: nn.Linear, name: str) -> None:
    """GPT-2's head has no bias, but its last LayerNorm can shift the features to the same effect."""
    del weights["score.bias"]
    if not head.bias.any():
        return
    if "transformer.ln_f.bias" not in weights:
        raise _cannot_fold(name, "its adapter needs a bias, and this architecture's head has none")
    shift = torch.linalg.pinv(head.weight, rtol=1e-5) @ head.bias
    weights["transformer.ln_f.bias"] = weights["transformer.ln_f.bias"] + shift
