"""Loading a model's weights, with none of them made up or left out."""

import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from ..errors import BenchError

SPARE_HEADS = r"pooler|^cls\.|lm_head|predictions|^vocab_|^sop_|embed"


def load_pretrained(kind: str, folder: Path, whole: bool = False, **options: Any) -> tuple[Any, list[str]]:
    """Loads with the transformers class named `kind`, quietly, in float32 and with no remote code.

    Also gives the names of the weights that the files lack, which the library has filled at random.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        hf, loaded = getattr(transformers, kind).from_pretrained(
            folder,
            dtype=torch.float32,
            trust_remote_code=False,
            use_kernels=False,  # or on a GPU the library would download kernels from the Hub and run them
            output_loading_info=True,
            **options,
        )
    except SafetensorError as error:
        raise BenchError(f"the weights in {folder.name} are cut short or damaged: copy them again") from error
    if dropped := sorted(key for key in loaded["unexpected_keys"] if _matters(key, hf, whole)):
        raise BenchError(
            f"the model's files hold {dropped[0]}, which {type(hf).__name__} would ignore: check its "
            "config.json, merge any adapter into the weights, or wrap it in a function for bench.attack"
        )
    misshapen = (key if isinstance(key, str) else key[0] for key in loaded["mismatched_keys"])
    return hf, sorted({*loaded["missing_keys"], *misshapen})


def _matters(key: str, hf: Any, whole: bool) -> bool:
    """Checkpoints often hold spare heads and buffers, but never a spare adapter or layer."""
    layer = re.search(r"\.(layers?|h|block)\.\d+\.", key)
    is_lost_layer = layer and not any(layer[0] in f".{name}" for name, _ in hf.named_parameters())
    is_own_part = (
        whole and key.endswith("weight") and not re.search(f"^{hf.base_model_prefix}\\.|{SPARE_HEADS}", key)
    )
    return bool(is_lost_layer or is_own_part or re.search(r"lora_|adapter", key))


def load_trained(kind: str, folder: Path, role: str) -> Any:
    """A model that is used as it is, so that every weight must come from its files."""
    hf, missing = load_pretrained(kind, folder, whole=role == "classifier")
    if missing:
        raise BenchError(f"the model is not a trained {role}: it has no weights for {missing[0]}")
    return hf


def load_body(kind: str, folder: Path, **options: Any) -> Any:
    """A model whose pooler and head may be new."""
    hf, missing = load_pretrained(kind, folder, **options)
    prefix = "" if hf.base_model is hf else f"{hf.base_model_prefix}."
    if lacking := [key for key in missing if key.startswith(prefix) and "pooler" not in key]:
        raise BenchError(
            f"the pretrained model has no fitting weights for {len(lacking)} of its tensors, such as "
            f"{lacking[0]}: check its config.json, and save it with the model's own save_pretrained"
        )
    return hf
