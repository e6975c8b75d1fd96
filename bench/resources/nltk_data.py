"""Finding NLTK's English tagger and stop words."""

import shutil
import tempfile
from pathlib import Path

from .. import store
from ..assets import Asset
from .downloads import fetch, sha256

PACKAGES = {
    "tagger": ("taggers/averaged_perceptron_tagger_eng", "NLTK's perceptron tagger"),
    "tag_map": ("taggers/universal_tagset", "universal tag set"),
    "stop_words": ("corpora/stopwords", "NLTK's English list"),
}
URL = "https://raw.githubusercontent.com/nltk/nltk_data/550b6625bcef1f2abff2ff770a5a0d272c9c6b2a/packages"
SHA256 = {
    "tagger": "6025f530624335c67d6547d44757b357b4e79bae030a0383e9887a92c1718f0b",
    "tag_map": "d490e1ae8f5625dcdfdda04be15c22a2aade8c2561a36a61edcdf0c7d6aa8352",
    "stop_words": "48c0e52d8b52546e827f53761fb30300c0ab94f70660d28bd65ba0a86270946b",
}
_FILES = {"tag_map": "en-ptb.map", "stop_words": "english"}


def find_nltk_data(kind: str, data_dir: Path | None) -> Asset:
    """Looks in `data_dir/nltk_data` and in NLTK's usual places, and otherwise downloads."""
    package, description = PACKAGES[kind]
    folder = in_data_dir(kind, data_dir) or _installed(package) or _downloaded(kind)
    if kind in _FILES:
        return Asset.of_file(description, folder / _FILES[kind])
    return Asset.of_folder(description, folder)


def in_data_dir(kind: str, data_dir: Path | None) -> Path | None:
    folder = data_dir / "nltk_data" / PACKAGES[kind][0] if data_dir else None
    return folder if folder and folder.is_dir() else None


def _installed(package: str) -> Path | None:
    import nltk

    roots = *map(Path, nltk.data.path), store.home() / "nltk_data"
    return next((root / package for root in roots if (root / package).is_dir()), None)


def _downloaded(kind: str) -> Path:
    package, description = PACKAGES[kind]
    alternative = f"set NLTK_DATA to a folder that holds {package}"
    archive = fetch(
        f"{URL}/{package}.zip", lambda path: sha256(path) == SHA256[kind], description, alternative
    )
    folder = store.home() / "nltk_data" / package
    with store.atomic(folder) as scratch, tempfile.TemporaryDirectory() as unpacked:
        shutil.unpack_archive(archive, unpacked)
        Path(unpacked, folder.name).move(scratch)
    return folder
