"""Downloading a file once, and reading one that may be gzipped or alone in a zip."""

import gzip
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from .. import store
from ..errors import BenchError

TIMEOUT_SECONDS = 30


def _pooch() -> Any:
    """Imported late, since the engine runs without it."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    return pooch


def fetch(url: str, what: str, alternative: str, sha256: str | None) -> Path:
    """The file at `url`, which is downloaded unless a good copy is in the cache."""
    name, downloader = (
        url.rpartition("/")[2],
        _pooch().HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=2**20),
    )
    try:
        return Path(_pooch().retrieve(url, sha256, name, store.home() / "downloads", downloader=downloader))
    except ValueError:
        cause = "the file does not match its checksum"
    except OSError as error:  # it prints as nested reprs, where a status or a class name says as much
        response = getattr(error, "response", None)
        cause = error.strerror or type(error).__name__ if response is None else f"HTTP {response.status_code}"
    raise BenchError(f"cannot download {what} from {url} ({cause}): try again, or {alternative}")


@contextmanager
def open_unpacked(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            file = _only_member(path, folder) if path.suffix.lower() == ".zip" else path
            with gzip.GzipFile(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
                yield stream
    # zipfile raises RuntimeError for a password or a compression method that it lacks.
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise BenchError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _only_member(path: Path, folder: str) -> Path:
    """Leaves out the hidden files that macOS adds."""
    unpacked = map(Path, _pooch().Unzip(extract_dir=folder)(str(path), "download", None))
    if len(files := [file for file in unpacked if not file.name.startswith(".")]) != 1:
        raise BenchError(f"{path} holds {len(files)} files, not one: unpack it and name the file to use")
    return files[0]
