"""Plain, versioned files that are written whole or not at all. See docs/records.md."""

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

FORMAT = 1
MANIFEST = "run.json"
SUMMARY = "summary.json"
TRANSFER = "transfer"  # the column of replayed texts, among a manifest's attacks


class DamagedFile(BenchError):
    """A stored file that is cut short, or no longer matches its checksum."""


def home() -> Path:
    """The folder for what runs share: checkpoints, language models and downloads."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("BENCH_HOME") or user_cache_path("robust-text-bench")).resolve()


def result_path(run_dir: Path, key: str) -> Path:
    return run_dir / "records" / f"{key}.json"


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
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any], indent: int | None = None) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=indent) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        version = content["format"]
    except OSError as error:
        raise BenchError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFile(f"{path} is cut short or damaged; running its grid again rebuilds it") from error
    if version != FORMAT:
        raise BenchError(f"{path} has format {version}, and this version reads {FORMAT}: upgrade to open it")
    return content


def read_manifest(run_dir: Path) -> dict[str, Any]:
    if not (run_dir / MANIFEST).is_file():
        if (run_dir / SUMMARY).is_file():
            raise BenchError(f"{run_dir} is a summary without texts or models: only `bench report` reads it")
        raise BenchError(f"{run_dir} holds no run: it has no {MANIFEST}")
    return read_json(run_dir / MANIFEST)
