"""A Hugging Face model that is already loaded. It is saved, and then attacked as any checkpoint is."""

import copy
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch

from .. import store
from ..errors import BenchError
from ..models.finding import find_model
from ..models.loading import load_pretrained
from ..models.network import agree
from ..models.tokens import Tokenizer

TRIAL_TEXT = "It is far too long, and it was dull."


def is_loaded_model(victim: Any) -> bool:
    model = victim[0] if isinstance(victim, tuple) and len(victim) == 2 else victim
    return isinstance(model, torch.nn.Module) and hasattr(model, "save_pretrained")


def saved(victim: Any) -> Path:
    """`victim` is a model, or a model and its tokenizer."""
    model, tokenizer = victim if isinstance(victim, tuple) else (victim, _tokenizer_of(victim))
    own = copy.deepcopy(model).to("cpu", torch.float32).eval()
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        ids = {"input_ids": tokenizer(TRIAL_TEXT, return_tensors="pt")["input_ids"]}
        ids |= (
            {"decoder_input_ids": ids["input_ids"]}
            if own.can_generate() and own.config.is_encoder_decoder
            else {}
        )
        expected = own(**ids)[0]
        own = own.merge_and_unload() if hasattr(own, "merge_and_unload") else own
        own.save_pretrained(scratch)
        tokenizer.save_pretrained(scratch)
        kind = type(own).__name__
        if not (
            _is_the_librarys(kind) and agree(load_pretrained(kind, Path(scratch))[0](**ids)[0], expected)
        ):
            raise BenchError(f"this {kind} gives other outputs once it is saved: wrap it in a function")
        if not (folder := store.home() / "merged" / store.files_digest(Path(scratch))).is_dir():
            with store.atomic(folder) as kept:
                shutil.copytree(scratch, kept)
    return folder


def _is_the_librarys(kind: str) -> bool:
    import transformers

    return hasattr(transformers, kind)


def _tokenizer_of(model: Any) -> Any:
    try:
        return Tokenizer(find_model(model.name_or_path or "/").path, 8).hf
    except BenchError:
        raise BenchError("cannot find this model's tokenizer: pass both, as (model, tokenizer)") from None
