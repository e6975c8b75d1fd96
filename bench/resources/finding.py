"""From the names of resources to their files."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..assets import Asset
from ..errors import unknown_name
from ..models.hub import find_model
from .nltk_data import PACKAGES, find_nltk_data
from .synonyms import prepare_synonyms

NEEDS = ("synonyms", "tagger", "stop_words", "masked_lm", "lm")
MODEL_KINDS = ("encoder", "masked_lm")


def kinds_for(needs: Collection[str]) -> list[str]:
    """The encoder and what `needs` implies, but for the language model, which a job may have to build."""
    for need in needs:
        if need not in NEEDS:
            raise unknown_name("resource in `needs`", need, NEEDS)
    return ["encoder", *(need for need in needs if need != "lm"), *["tag_map"] * ("tagger" in needs)]


def find_resource(kind: str, names: Any, data_dir: Path | None) -> Asset:
    """`names` has an attribute for each kind that a user can choose."""
    if kind in MODEL_KINDS:
        return find_model(getattr(names, kind))
    if kind in PACKAGES:
        return find_nltk_data(kind, data_dir)
    path, description = prepare_synonyms(names.synonyms)
    return Asset.of_file(description, path)
