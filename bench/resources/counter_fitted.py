"""The counter-fitted word vectors (Mrkšić et al. 2016, Apache-2.0), downloaded once and verified."""

import hashlib
from pathlib import Path

from ..errors import BenchError
from .downloads import fetch

URL = (
    "https://raw.githubusercontent.com/nmrksic/counter-fitting/"
    "8cf3cf4db1074f2f80ecf728e6af68347c3b3d02/word_vectors/counter-fitted-vectors.txt.zip"
)
# The id that git gives the file at that commit, which is the only hash of it that we know.
BLOB_ID = "c3b88f0b560b1a695780a8d6090cdbf36e6a7f04"
# For dry runs. Estimated from 65,713 words of 300 numbers, not measured.
DOWNLOAD_MB = 70


def fetch_vectors() -> Path:
    alternative = "give word vectors or a JSON neighbour table with --synonyms FILE"
    for _ in range(2):  # the first may be a damaged copy in the cache
        archive = fetch(URL, "the counter-fitted vectors", alternative, None)
        if git_blob_id(archive) == BLOB_ID:  # a kind of hash that pooch cannot check
            return archive
        archive.unlink()
    raise BenchError(f"the counter-fitted vectors do not match their checksum: try again, or {alternative}")


def git_blob_id(path: Path) -> str:
    header = f"blob {path.stat().st_size}\0".encode()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.sha1(header)).hexdigest()
