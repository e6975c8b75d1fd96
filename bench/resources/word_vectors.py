"""Word vectors as text, and each word's nearest neighbours."""

from pathlib import Path

import numpy as np

from ..errors import BenchError
from .downloads import open_unpacked

# TextFooler's candidates (Jin et al. 2020).
MAX_NEIGHBOURS = 50
MIN_COSINE = 0.5
# Cosines held at once: 64 MB, where the whole counter-fitted matrix would take 17 GB.
BLOCK_COSINES = 16_000_000


def nearest_neighbours(words: list[str], unit_vectors: np.ndarray) -> dict[str, list[str]]:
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


def read_vectors(path: Path) -> tuple[list[str], np.ndarray]:
    """The lower-cased words and their unit vectors."""
    vectors: dict[str, np.ndarray] = {}
    declared_count = dimensions = None
    count = 0
    with open_unpacked(path) as stream:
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
