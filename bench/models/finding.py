"""Finding a pretrained model's files. An ordinary checkpoint needs neither torch nor transformers."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from .. import hub, store
from ..assets import Asset
from ..errors import BenchError

# The built-in models, at the commits behind the published results.
REVISIONS = {
    "cross-encoder/nli-MiniLM2-L6-H768": "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
    "distilbert/distilbert-base-uncased": "12040accade4e8a0f71eabdb258fecc2e7e948be",
    "facebook/bart-large-mnli": "d7645e127eaf1aefc7862fd59a17a5aa8558b8ce",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "openai-community/gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}
CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
VOCABULARY_FILES = ["tokenizer.json", "vocab.*", "*.model", "*.spm"]
TOKENIZER_FILES = [*VOCABULARY_FILES, "tokenizer*.json", "*_tokens*.json", "merges.txt", "*.codes"]
WEIGHT_FILES = (["model*.safetensors", "model.safetensors.index.json"], ["pytorch_model*.bin*"])
ADAPTER_FILES = [ADAPTER_CONFIG, "adapter_model.safetensors", "adapter_model.bin"]
LFS_POINTER = b"version https://git-lfs"


class MissingModel(BenchError):
    def __init__(self, causes: dict[str, str]) -> None:
        listed = ", ".join(f"{name!r} ({cause})" for name, cause in causes.items())
        super().__init__(
            f"cannot get the model{'s' * (len(causes) > 1)} {listed}: there is no such folder, and the "
            "Hugging Face Hub gave nothing. Check each name and try again, or download the model and pass "
            "its folder"
        )
        self.causes = causes


def find_model(name: str) -> Asset:
    """A local folder, or a Hub model, which is downloaded if the cache lacks it. An adapter is merged in."""
    found = _files_of(name)
    if ADAPTER_CONFIG in found.members:
        found = _with_adapter(found)
    if not _matching(found.path, VOCABULARY_FILES):
        from .tokens import Tokenizer

        Tokenizer(found.path, 8)  # which refuses all but the few kinds that need no vocabulary
    return found


def is_at_hand(name: str) -> bool:
    local = Path(name).expanduser()
    folder = local if local.is_dir() else _cached(name)
    if folder and (folder / ADAPTER_CONFIG).is_file() and not _weights(folder):
        return is_at_hand(_base_name(name, folder))
    return folder is not None


def read_config(model: Asset) -> dict[str, Any]:
    return _read_json(model.name, model.path / CONFIG)


def _read_json(name: str, path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise BenchError(f"the {path.name} of {name} is not JSON: {error}") from error


def _files_of(name: str) -> Asset:
    local = Path(name).expanduser()
    folder = local if local.is_dir() else _snapshot(name)
    adapter, weights = _matching(folder, ADAPTER_FILES), _weights(folder)
    if len(adapter) == 1 or (adapter and folder / ADAPTER_CONFIG not in adapter):
        raise BenchError(f"{name} holds half an adapter: it needs {ADAPTER_CONFIG} and its weights file")
    if not adapter and not (weights and (folder / CONFIG).is_file()):
        raise BenchError(f"{name} is not a Hugging Face model: it needs config.json and a weights file")
    files = _matching(folder, [CONFIG, *TOKENIZER_FILES]) + weights + adapter
    for file in files:
        with file.open("rb") as stream:
            if stream.read(len(LFS_POINTER)) == LFS_POINTER:
                raise BenchError(f"{file.name} in {name} is only a Git LFS pointer: run `git lfs pull` there")
    if local.is_dir():
        return Asset.of_folder(local.resolve().name, folder, files)
    return dataclasses.replace(Asset.of_folder(name, folder, files), revision=folder.name)


def _with_adapter(adapter: Asset) -> Asset:
    """The adapter applied to the weights beside it, or else to the model that it names."""
    base = adapter if _weights(adapter.path) else find_model(_base_name(adapter.name, adapter.path))
    folder = store.home() / "merged" / store.digest([adapter.digest, base.digest])
    if not folder.is_dir():
        from .adapters import write_merged

        tokenized = adapter if _matching(adapter.path, VOCABULARY_FILES) else base
        files = [
            *_weights(base.path),
            *_matching(tokenized.path, TOKENIZER_FILES),
            *(file for each in (base, adapter) for file in _matching(each.path, [CONFIG])),
        ]
        write_merged(adapter, {file.name: file for file in files}, folder)
    merged = Asset.of_folder(adapter.name, folder)
    return dataclasses.replace(merged, revision=adapter.revision)


def _base_name(name: str, folder: Path) -> str:
    base = _read_json(name, folder / ADAPTER_CONFIG).get("base_model_name_or_path")
    if not base or Path(base).resolve() == folder.resolve():
        raise BenchError(
            f"the adapter {name} names no base model: set base_model_name_or_path in its {ADAPTER_CONFIG}"
        )
    return base


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted({file for pattern in patterns for file in folder.glob(pattern)})


def _weights(folder: Path) -> list[Path]:
    return next((files for patterns in WEIGHT_FILES if (files := _matching(folder, patterns))), [])


def _download(name: str, cached_only: bool) -> Path:
    """Safetensors if the model has them, and only otherwise its older weight files."""
    from huggingface_hub import snapshot_download

    hub.cap_timeout()
    for weights in WEIGHT_FILES:
        wanted = [CONFIG, *TOKENIZER_FILES, *ADAPTER_FILES, *weights]
        folder = Path(
            snapshot_download(
                name, revision=REVISIONS.get(name), allow_patterns=wanted, local_files_only=cached_only
            )
        )
        if _weights(folder):
            break
    return folder


def _cached(name: str) -> Path | None:
    try:
        folder = _download(name, cached_only=True)
    except OSError, ValueError:
        return None
    is_whole = _weights(folder) and _matching(folder, TOKENIZER_FILES)
    return folder if is_whole or len(_matching(folder, ADAPTER_FILES)) > 1 else None


def _snapshot(name: str) -> Path:
    if name.startswith(("./", "../", "/", "~")):
        raise MissingModel({name: "no such folder"})
    try:
        return _cached(name) or _download(name, cached_only=False)
    except Exception as error:  # the Hub client raises the errors of whichever HTTP library it uses
        raise MissingModel({name: getattr(error, "strerror", None) or type(error).__name__}) from error
