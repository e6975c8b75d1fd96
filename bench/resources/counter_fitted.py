"""The counter-fitted word vectors (Mrkšić et al. 2016, Apache-2.0), and lists made from them."""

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

# Each word's 8 nearest within a distance of 0.7, as Zhou et al. 2021 listed them.
LISTS_URL = (
    "https://raw.githubusercontent.com/dugu9sword/dne/"
    "b9f652c4b6609c0a62b91c88f21492b6edf348da/external_data/euc-top8-d0.7.json"
)
LISTS_SHA256 = "c2fcd11011761c24a48ac86c8d6774be185f037f765ce5a086033480814e1b2b"
LISTS_MB = 3
ALTERNATIVE = "give word vectors or a JSON neighbour table with --synonyms FILE"


def fetch_lists() -> Path:
    return fetch(LISTS_URL, "the counter-fitted neighbours", ALTERNATIVE, LISTS_SHA256)


def fetch_vectors() -> Path:
    for _ in range(2):  # the first may be a damaged copy in the cache
        archive = fetch(URL, "the counter-fitted vectors", ALTERNATIVE, None)
        if git_blob_id(archive) == BLOB_ID:  # a kind of hash that pooch cannot check
            return archive
        archive.unlink()
    raise BenchError(f"the counter-fitted vectors do not match their checksum: try again, or {ALTERNATIVE}")


def git_blob_id(path: Path) -> str:
    header = f"blob {path.stat().st_size}\0".encode()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.sha1(header)).hexdigest()
