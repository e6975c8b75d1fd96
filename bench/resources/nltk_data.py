"""Finding NLTK's English tagger and stop words."""

from pathlib import Path

from .. import store
from ..assets import Asset
from ..errors import BenchError

PACKAGES = {
    "tagger": ("taggers/averaged_perceptron_tagger_eng", "NLTK's perceptron tagger"),
    "tag_map": ("taggers/universal_tagset", "universal tag set"),
    "stop_words": ("corpora/stopwords", "NLTK's English list"),
}
_FILES = {"tag_map": "en-ptb.map", "stop_words": "english"}


def find_nltk_data(kind: str, data_dir: Path | None) -> Asset:
    """Looks in `data_dir/nltk_data` and in NLTK's usual places, and otherwise downloads."""
    package, description = PACKAGES[kind]
    folder = in_data_dir(kind, data_dir) or _installed(package)
    if kind in _FILES:
        return Asset.of_file(description, folder / _FILES[kind])
    return Asset.of_folder(description, folder)


def in_data_dir(kind: str, data_dir: Path | None) -> Path | None:
    folder = data_dir / "nltk_data" / PACKAGES[kind][0] if data_dir else None
    return folder if folder and folder.is_dir() else None


def _installed(package: str) -> Path:
    import nltk

    own = store.home() / "nltk_data"
    for root in (*map(Path, nltk.data.path), own):
        if (root / package).is_dir():
            return root / package
    name = Path(package).name
    if not nltk.download(name, download_dir=str(own), quiet=True) or not (own / package).is_dir():
        raise BenchError(f"cannot download NLTK's {name}: set NLTK_DATA to a folder that holds {package}")
    return own / package
