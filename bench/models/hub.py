"""Finding a pretrained model's files, without importing torch or transformers."""

import json
from pathlib import Path
from typing import Any

from ..assets import Asset
from ..errors import BenchError

SETTINGS_FILES = ["config.json", "tokenizer*.json", "*_tokens*.json", "vocab.*", "merges.txt", "*.model"]
WEIGHT_FILES = (["model*.safetensors", "model.safetensors.index.json"], ["pytorch_model*.bin*"])


def find_model(name: str) -> Asset:
    """A local folder, or a Hub model, which is downloaded if the cache lacks it."""
    local = Path(name).expanduser()
    folder = local if local.is_dir() else _snapshot(name)
    weights = _weights(folder)
    if not weights or not (folder / "config.json").is_file():
        raise BenchError(f"{name} is not a Hugging Face model: it needs config.json and a weights file")
    shown = local.resolve().name if local.is_dir() else name
    return Asset.of_folder(shown, folder, _matching(folder, SETTINGS_FILES) + weights)


def is_at_hand(name: str) -> bool:
    return Path(name).expanduser().is_dir() or _cached(name) is not None


def read_config(model: Asset) -> dict[str, Any]:
    try:
        return json.loads((model.path / "config.json").read_bytes())
    except ValueError as error:
        raise BenchError(f"the config.json of {model.name} is not JSON: {error}") from error


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted({file for pattern in patterns for file in folder.glob(pattern)})


def _weights(folder: Path) -> list[Path]:
    return next((files for patterns in WEIGHT_FILES if (files := _matching(folder, patterns))), [])


def _cached(name: str) -> Path | None:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, local_files_only=True))
    except (OSError, ValueError):
        return None
    return folder if _weights(folder) and _matching(folder, SETTINGS_FILES[1:]) else None


def _snapshot(name: str) -> Path:
    from huggingface_hub import snapshot_download

    if folder := _cached(name):
        return folder
    try:
        for patterns in WEIGHT_FILES:
            folder = Path(snapshot_download(name, allow_patterns=SETTINGS_FILES + patterns))
            if _weights(folder):
                break
    except Exception as error:  # the Hub client raises the errors of whichever HTTP library it uses
        raise BenchError(
            f"cannot get the model {name!r}: it is not a folder, and the Hugging Face Hub did not give it "
            f"({type(error).__name__}). Check the name, or download it and pass the folder"
        ) from error
    assert folder is not None
    return folder
