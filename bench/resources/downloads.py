"""Downloading a file once, whole and verified."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from .. import store
from ..errors import BenchError

TIMEOUT_SECONDS = 30


def fetch(url: str, is_genuine: Callable[[Path], bool], what: str, alternative: str) -> Path:
    """The file at `url`, which is downloaded unless a good copy is in the cache."""
    import pooch

    def failed(cause: str) -> BenchError:
        return BenchError(f"cannot download {what} from {url} ({cause}): try again, or {alternative}")

    path = store.home() / "downloads" / url.rpartition("/")[2]
    if path.is_file() and is_genuine(path):
        return path
    with store.atomic(path) as scratch:
        with scratch.open("wb") as stream:
            try:
                pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=1 << 20)(url, stream, None)
            except OSError as error:
                raise failed(_short_cause(error)) from error
        if not is_genuine(scratch):
            raise failed("the file does not match its checksum")
    return path


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _short_cause(error: OSError) -> str:
    """Network errors print as several nested reprs, where a status or a class name says as much."""
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP {response.status_code}"
    return error.strerror or type(error).__name__
