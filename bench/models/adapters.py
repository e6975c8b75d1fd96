"""Merging a PEFT adapter into its base model, so that the rest of the code meets an ordinary checkpoint."""

import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch

from .. import store
from ..assets import Asset
from ..errors import BenchError, one_line
from .loading import load_pretrained
from .network import PROBES, agree
from .tokens import Tokenizer

HEADS = ("classifier", "classifier.out_proj", "classification_head.out_proj", "score")


def write_merged(adapter: Asset, parts: dict[str, Path], folder: Path) -> None:
    """`parts` are the base model's files by name, with any configuration and tokenizer of the adapter's."""
    import peft

    # In a folder that has an adapter, transformers would apply it by itself.
    with tempfile.TemporaryDirectory() as base, warnings.catch_warnings(action="ignore"):
        for name, path in parts.items():
            Path(base, name).symlink_to(path)
        tokenizer = Tokenizer(Path(base), 32)
        try:
            settings = peft.PeftConfig.from_pretrained(str(adapter.path))
            if settings.is_prompt_learning:
                raise ValueError("a learnt prompt cannot be merged into the weights")
            hf = _base_model(Path(base), peft.load_peft_weights(str(adapter.path), device="cpu"))
            adapted = peft.PeftModel.from_pretrained(hf, adapter.path, strict_adapter_check="error").eval()
            ids = tokenizer.collate(tokenizer.encode_whole(PROBES[:1]), torch.device("cpu")).ids
            with torch.no_grad():
                expected = adapted(input_ids=ids)[0].nan_to_num()
                hf = adapted.merge_and_unload()
                if not agree(hf(input_ids=ids)[0].nan_to_num(), expected):
                    raise ValueError("merging it changes its outputs")
        except Exception as error:  # PEFT has no error class of its own
            cause = one_line(error)[:300]
            raise BenchError(
                f"cannot apply the adapter {adapter.name} ({cause}): check its base model, "
                "or wrap it in a function for bench.attack"
            ) from error
    known = {name: value for name, value in hf.state_dict().items() if not value.isnan().any()}
    with store.atomic(folder) as scratch:
        hf.save_pretrained(scratch, state_dict=known)
        tokenizer.save(scratch)
        shutil.rmtree(folder, ignore_errors=True)  # another run may have got there first


def _base_model(folder: Path, weights: dict[str, torch.Tensor]) -> Any:
    """With the head and vocabulary that the adapter has. Weights that its files lack are NaN."""
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    kind = (config.architectures or ["AutoModel"])[0]
    for name, value in weights.items():
        if name.removeprefix("base_model.model.").removesuffix(".weight") in HEADS:
            kind, config.num_labels = "AutoModelForSequenceClassification", len(value)
    hf, missing = load_pretrained(kind, folder, config=config, ignore_mismatched_sizes=True)
    for name, value in hf.state_dict().items():
        if name in missing and value.is_floating_point():
            value.fill_(torch.nan)
    table = next(name for name, module in hf.named_modules() if module is hf.get_input_embeddings())
    for name, value in weights.items():
        if name.endswith((f"{table}.weight", f"{table}.base_layer.weight")):
            hf.resize_token_embeddings(len(value), mean_resizing=False)
    return hf
