"""Synonym sources. Each one becomes a neighbour table: a JSON object of word to words, nearest first."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ... import store
from ...assets import Asset
from ...errors import BenchError
from ...registry.plugin import setting
from ...text import UNICODE_WORD, WORD
from .. import counter_fitted
from ..downloads import open_unpacked
from ..finder import Finder
from ..resource import Found, Resource, Site, register_resource
from ..word_vectors import MAX_NEIGHBOURS, MIN_COSINE, nearest_neighbours, read_vectors

# Raise this when the same vectors would give another table, so that cached tables are built again.
TABLE_VERSION = 1

DEMO_THESAURUS = Path(__file__).parents[2] / "data" / "demo" / "thesaurus.json"
DOWNLOADS = {
    "counter-fitted": ("the counter-fitted vectors, unless cached", counter_fitted.DOWNLOAD_MB),
    "counter-fitted-8": ("the counter-fitted neighbours, unless cached", counter_fitted.LISTS_MB),
}
NAMES = (*DOWNLOADS, "demo")


@register_resource("synonyms")
class Synonyms(Resource):
    """For each lower-case word, its neighbours, nearest first."""

    source: str = "counter-fitted"
    neighbours: int | None = setting(None, ge=1)  # each list is cut to this length

    def find(self, finder: Finder) -> Found:
        def get() -> Asset:
            path, description = prepare_synonyms(self.source)
            if self.neighbours and _longest(path) > self.neighbours:
                path, description = _cut(path, self.neighbours), f"{description}, cut to {self.neighbours}"
            return Asset.of_file(description, path)

        return Found(finder.download(*DOWNLOADS[self.source], get) if self.source in DOWNLOADS else get())

    def load(self, site: Site) -> dict[str, list[str]]:
        return load_synonyms(site.path)

    def content(self, site: Site, texts: Sequence[str]) -> dict[str, list[str]]:
        table = self.load(site)
        words = {
            word.lower() for text in texts for each in (WORD, UNICODE_WORD) for word in each.findall(text)
        }
        return {word: table[word] for word in words if table.get(word)}

    def shared_settings(self, found: Found) -> dict[str, Any]:
        source = self.source if self.source in NAMES else None
        return {"source": source, "neighbours": _longest(found.file.path)} if found.file else {}


def prepare_synonyms(source: str) -> tuple[Path, str]:
    """The neighbour table for one of NAMES or a file, and its description for a leaderboard.

    A file named *.json (or *.json.gz, *.json.zip) is a neighbour table; any other is word vectors as text.
    """
    if source == "demo":
        return DEMO_THESAURUS, "demo thesaurus (model-written)"
    if source == "counter-fitted-8":
        return counter_fitted.fetch_lists(), "counter-fitted-8 (up to 8 neighbours, from Zhou et al. 2021)"
    selection = f"top {MAX_NEIGHBOURS} neighbours with cosine >= {MIN_COSINE}"
    if source == "counter-fitted":
        table = _table_of(counter_fitted.BLOB_ID, counter_fitted.fetch_vectors)
        return table, f"counter-fitted vectors ({selection})"

    file = Path(source).expanduser()
    if not file.is_file():
        raise BenchError(
            f"no synonym file {source!r}: --synonyms takes {', '.join(NAMES)}, "
            "a file of word vectors or a JSON neighbour table"
        )
    if file.name.lower().endswith((".json", ".json.gz", ".json.zip")):
        longest = _longest(file)
        return file.absolute(), f"{file.name} (up to {longest} neighbour{'' if longest == 1 else 's'})"
    return _table_of(store.files_digest(file), lambda: file), f"{file.name} ({selection})"


def load_synonyms(path: Path) -> dict[str, list[str]]:
    """Reads a neighbour table. Keys are lower-cased, and those that differ only in case are merged."""
    with open_unpacked(path) as stream:
        try:
            content = json.load(stream)
        except json.JSONDecodeError as error:
            raise BenchError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from error
        except UnicodeDecodeError as error:
            raise BenchError(f"{path} is not UTF-8 text") from error
    if not isinstance(content, dict):
        raise BenchError(f'{path} is not a neighbour table, which looks like {{"good": ["fine", "decent"]}}')
    table: dict[str, list[str]] = {}
    for word, neighbours in content.items():
        if not isinstance(neighbours, list) or not all(isinstance(n, str) and n.strip() for n in neighbours):
            raise BenchError(f"{path}: the neighbours of {word!r} are not a list of words")
        key = word.lower()
        table[key] = list(dict.fromkeys(table[key] + neighbours)) if key in table else neighbours
    # Every model would look robust to an attack that has nothing to substitute.
    if not any(table.values()):
        raise BenchError(f"{path}: no word has a neighbour")
    return table


def _longest(path: Path) -> int:
    return max(map(len, load_synonyms(path).values()))


def _cut(path: Path, length: int) -> Path:
    if not (
        cut := store.home() / "synonyms" / f"{store.digest([store.files_digest(path), length])}.json"
    ).is_file():
        store.write_text(cut, json.dumps({word: each[:length] for word, each in load_synonyms(path).items()}))
    return cut


def _table_of(vectors_digest: str, get_vectors: Callable[[], Path]) -> Path:
    """Built once, and then kept."""
    key = store.digest([vectors_digest, MAX_NEIGHBOURS, MIN_COSINE, TABLE_VERSION])
    if not (path := store.home() / "synonyms" / f"{key}.json").is_file():
        table = nearest_neighbours(*read_vectors(vectors := get_vectors()))
        if not any(table.values()):
            raise BenchError(f"{vectors}: no word has a neighbour with cosine >= {MIN_COSINE}")
        store.write_text(path, json.dumps(table))
    return path
