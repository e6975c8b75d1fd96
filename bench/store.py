"""Hashing files, and writing them whole or not at all."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import BenchError, os_problem


def home() -> Path:
    """The folder for what runs share: checkpoints, built resources and downloads."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("BENCH_HOME") or user_cache_path("robust-text-bench")).resolve()


def digest(value: Any) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def files_digest(path: Path) -> str:
    """A hash of a file's bytes, or of the names and bytes of the files in a folder."""
    if path.is_dir():
        return digest({file.relative_to(path).as_posix(): files_digest(file) for file in files_in(path)})
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:24]


def files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.is_file() and "__pycache__" not in file.parts)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a place for a file or a folder, which takes the place of `path` once it is fully on disk."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        for file in files_in(scratch) if scratch.is_dir() else [scratch]:
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        scratch.replace(path)
    except OSError as error:
        raise BenchError(f"cannot write {path}: {os_problem(error)}") from error
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        elif scratch.exists():
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)
