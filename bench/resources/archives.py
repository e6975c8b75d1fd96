"""Reading a file that may be gzipped, or alone in a zip."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from ..errors import BenchError


@contextmanager
def open_unpacked(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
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
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for a password or a compression method that it lacks.
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise BenchError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
