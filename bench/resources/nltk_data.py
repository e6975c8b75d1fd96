"""Finding NLTK's English tagger and stop words."""

import shutil
import tempfile
from pathlib import Path

from .. import store
from ..assets import Asset
from .downloads import fetch
from .finder import Finder

URL = "https://raw.githubusercontent.com/nltk/nltk_data/550b6625bcef1f2abff2ff770a5a0d272c9c6b2a/packages"
PACKAGES = {  # the folder, the one file in it that is needed if not all are, and the name in tables
    "tagger": ("taggers/averaged_perceptron_tagger_eng", "", "NLTK's perceptron tagger"),
    "tag_map": ("taggers/universal_tagset", "en-ptb.map", "universal tag set"),
    "stop_words": ("corpora/stopwords", "english", "NLTK's English list"),
}
SHA256 = {
    "tagger": "6025f530624335c67d6547d44757b357b4e79bae030a0383e9887a92c1718f0b",
    "tag_map": "d490e1ae8f5625dcdfdda04be15c22a2aade8c2561a36a61edcdf0c7d6aa8352",
    "stop_words": "48c0e52d8b52546e827f53761fb30300c0ab94f70660d28bd65ba0a86270946b",
}


def find_nltk_data(kind: str, finder: Finder) -> Asset:
    """Looks in the data folder's `nltk_data` and in NLTK's usual places, and otherwise downloads."""
    package, file, name = PACKAGES[kind]

    def found(root: Path) -> Asset:
        return Asset.of_file(name, root / package / file) if file else Asset.of_folder(name, root / package)

    def downloaded() -> Asset:
        alternative = f"set NLTK_DATA to a folder that holds {package}"
        archive = fetch(f"{URL}/{package}.zip", name, alternative, SHA256[kind])
        with store.atomic(own / package) as scratch, tempfile.TemporaryDirectory() as unpacked:
            shutil.unpack_archive(archive, unpacked)
            Path(unpacked, Path(package).name).move(scratch)
        return found(own)

    if finder.data_dir and (finder.data_dir / "nltk_data" / package).is_dir():
        return found(finder.data_dir / "nltk_data")
    import nltk

    own = store.home() / "nltk_data"
    root = next((root for root in (*map(Path, nltk.data.path), own) if (root / package).is_dir()), None)
    return found(root) if root else finder.download(f"NLTK's {package}", 2, downloaded)
