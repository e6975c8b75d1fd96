"""Loading a model's weights, with none of them made up or left out."""

from pathlib import Path
from typing import Any

import torch

from ..errors import BenchError


def load_pretrained(kind: str, folder: Path, **options: Any) -> tuple[Any, list[str]]:
    """Loads with the transformers class named `kind`, quietly, in float32 and with no remote code.

    Also gives the names of the weights that the files lack, which the library has filled at random.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    hf, loaded = getattr(transformers, kind).from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=False, output_loading_info=True, **options
    )
    if dropped := sorted(key for key in loaded["unexpected_keys"] if "lora" in key or "adapter" in key):
        raise BenchError(
            f"the model's files hold {dropped[0]}, which {type(hf).__name__} would ignore: "
            "merge the adapter into the weights, or save it with PEFT"
        )
    misshapen = (key if isinstance(key, str) else key[0] for key in loaded["mismatched_keys"])
    return hf, sorted({*loaded["missing_keys"], *misshapen})


def load_trained(kind: str, folder: Path, role: str) -> Any:
    """A model that is used as it is, so that every weight must come from its files."""
    hf, missing = load_pretrained(kind, folder)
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
