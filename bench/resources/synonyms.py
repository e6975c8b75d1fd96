"""Synonym sources. Each one becomes a neighbour table: a JSON object of word to words, nearest first."""

import gzip
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from .. import store
from ..errors import BenchError
from . import counter_fitted

# TextFooler's candidates (Jin et al. 2020).
MAX_NEIGHBOURS = 50
MIN_COSINE = 0.5
# Raise this when the same vectors would give another table, so that cached tables are built again.
TABLE_VERSION = 1
# Cosines held at once: 64 MB, where the whole counter-fitted matrix would take 17 GB.
BLOCK_COSINES = 16_000_000

DEMO_THESAURUS = Path(__file__).parent.parent / "data" / "demo" / "thesaurus.json"


def prepare_synonyms(source: str) -> tuple[Path, str]:
    """The neighbour table for "counter-fitted", "demo" or a file, and its description for a leaderboard.

    A file named *.json (or *.json.gz, *.json.zip) is a neighbour table; any other is word vectors as text.
    """
    if source == "demo":
        return DEMO_THESAURUS, "demo thesaurus (model-written)"
    selection = f"top {MAX_NEIGHBOURS} neighbours with cosine >= {MIN_COSINE}"
    if source == "counter-fitted":
        table = _cached_table_path(counter_fitted.BLOB_ID)
        if not table.is_file():
            _build_table(counter_fitted.fetch_vectors(), table)
        return table, f"counter-fitted vectors ({selection})"

    file = Path(source).expanduser()
    if not file.is_file():
        raise BenchError(
            f"no synonym file {source!r}: --synonyms takes counter-fitted, demo, "
            "a file of word vectors or a JSON neighbour table"
        )
    if file.name.lower().endswith((".json", ".json.gz", ".json.zip")):
        longest = max(map(len, load_synonyms(file).values()))
        return file.absolute(), f"{file.name} (up to {longest} neighbour{'' if longest == 1 else 's'})"
    with _reading(file):
        table = _cached_table_path(store.files_digest(file))
    if not table.is_file():
        _build_table(file, table)
    return table, f"{file.name} ({selection})"


def load_synonyms(path: Path) -> dict[str, list[str]]:
    """Reads a neighbour table. Keys are lower-cased, and those that differ only in case are merged."""
    with _reading(path), _open(path) as stream:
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


def _cached_table_path(vectors_digest: str) -> Path:
    key = store.digest([vectors_digest, MAX_NEIGHBOURS, MIN_COSINE, TABLE_VERSION])
    return store.home() / "synonyms" / f"{key}.json"


def _build_table(vectors_file: Path, table_file: Path) -> None:
    table = _nearest_neighbours(*_read_vectors(vectors_file))
    if not any(table.values()):
        raise BenchError(f"{vectors_file}: no word has a neighbour with cosine >= {MIN_COSINE}")
    store.write_text(table_file, json.dumps(table))


def _nearest_neighbours(words: list[str], unit_vectors: np.ndarray) -> dict[str, list[str]]:
    table = {}
    block_rows = max(1, BLOCK_COSINES // len(words))
    for start in range(0, len(words), block_rows):
        block = unit_vectors[start : start + block_rows] @ unit_vectors.T
        for index, cosines in enumerate(block, start):
            cosines[index] = -np.inf
            close = np.flatnonzero(cosines >= MIN_COSINE)
            nearest = close[np.argsort(-cosines[close], kind="stable")[:MAX_NEIGHBOURS]]
            table[words[index]] = [words[neighbour] for neighbour in nearest]
    return table


def _read_vectors(path: Path) -> tuple[list[str], np.ndarray]:
    """The lower-cased words and their unit vectors."""
    vectors: dict[str, np.ndarray] = {}
    declared_count = dimensions = None
    count = 0
    with _reading(path), _open(path) as stream:
        for line_number, line in enumerate(stream, 1):
            # Split as bytes: a word may hold a no-break space, at which str.split would cut it.
            fields = line.split()
            if not fields:
                continue
            if dimensions is None and len(fields) == 2 and all(field.isdigit() for field in fields):
                declared_count, dimensions = map(int, fields)
                continue
            if dimensions is None:
                dimensions = len(fields) - 1
            word, vector = _parse_vector(fields, dimensions, where=f"{path}, line {line_number}")
            # These files list frequent words first, so of "The" and "the" the commoner one is kept.
            vectors.setdefault(word.lower(), vector)
            count += 1
    if not vectors:
        raise BenchError(f"{path} holds no word vectors")
    if declared_count not in (None, count):
        raise BenchError(f"{path}: its header declares {declared_count} words, but it holds {count}")
    return list(vectors), np.stack(list(vectors.values()))


def _parse_vector(fields: list[bytes], dimensions: int, where: str) -> tuple[str, np.ndarray]:
    try:
        word = fields[0].decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BenchError(f"{where}: not UTF-8 text") from error
    try:
        vector = np.array(fields[1:], dtype=np.float64)
    except ValueError as error:
        raise BenchError(
            f"{where}: expected a word and then numbers (a neighbour table's name must end in .json)"
        ) from error
    if not len(vector):
        raise BenchError(f"{where}: {word[:40]!r} has no numbers")
    if len(vector) != dimensions:
        raise BenchError(f"{where}: expected {dimensions} numbers, found {len(vector)}")
    if not np.isfinite(vector).all():
        raise BenchError(f"{where}: a number is not finite")
    # Padding tokens often have a zero vector, which stays zero and so has no neighbours.
    return word, (vector / (np.linalg.norm(vector) or 1.0)).astype(np.float32)


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(_only_member(archive, path)) as member:
            yield member
    else:
        with gzip.GzipFile(path) if suffix == ".gz" else path.open("rb") as stream:
            yield stream


def _only_member(archive: zipfile.ZipFile, path: Path) -> str:
    """The archive's one file, leaving out folders and the hidden files that macOS adds."""
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/")
        and not name.startswith("__MACOSX/")
        and not PurePosixPath(name).name.startswith(".")
    ]
    if len(names) != 1:
        raise BenchError(f"{path} holds {len(names)} files, not one: unpack it and name the file to use")
    return names[0]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for a password or a compression method that it lacks.
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise BenchError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
