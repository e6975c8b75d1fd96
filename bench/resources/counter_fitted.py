"""The counter-fitted word vectors (Mrkšić et al. 2016, Apache-2.0), downloaded once and verified."""

import hashlib
from pathlib import Path

from .. import store
from ..errors import BenchError

URL = (
    "https://raw.githubusercontent.com/nmrksic/counter-fitting/"
    "8cf3cf4db1074f2f80ecf728e6af68347c3b3d02/word_vectors/counter-fitted-vectors.txt.zip"
)
# The id that git gives the file at that commit, which is the only hash of it that we know.
BLOB_ID = "c3b88f0b560b1a695780a8d6090cdbf36e6a7f04"
# For dry runs. Estimated from 65,713 words of 300 numbers, not measured.
DOWNLOAD_MB = 70
TIMEOUT_SECONDS = 30


def fetch_vectors() -> Path:
    """The verified zip of the vectors, which is downloaded unless a good copy is in the cache."""
    archive = store.home() / "downloads" / "counter-fitted-vectors.txt.zip"
    if archive.is_file() and git_blob_id(archive) == BLOB_ID:
        return archive
    with store.atomic(archive) as scratch:
        _download(scratch)
        if git_blob_id(scratch) != BLOB_ID:
            raise _download_failed("the file does not match its checksum")
    return archive


def git_blob_id(path: Path) -> str:
    header = f"blob {path.stat().st_size}\0".encode()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.sha1(header)).hexdigest()


def _download(target: Path) -> None:
    import pooch

    # pooch.retrieve cannot check a git blob id, so we use its downloader and check the file ourselves.
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=1 << 20)
    with target.open("wb") as stream:
        try:
            downloader(URL, stream, None)
        except OSError as error:
            raise _download_failed(_short_cause(error)) from error


def _short_cause(error: OSError) -> str:
    """Network errors print as several nested reprs, where a status or a class name says as much."""
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP {response.status_code}"
    return error.strerror or type(error).__name__


def _download_failed(cause: str) -> BenchError:
    return BenchError(
        f"cannot download the counter-fitted vectors from {URL} ({cause}): "
        "try again, or give word vectors or a JSON neighbour table with --synonyms FILE"
    )
