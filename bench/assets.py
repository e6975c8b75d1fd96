"""Files that jobs read, named by their content."""

from dataclasses import dataclass
from pathlib import Path

from . import store


@dataclass(frozen=True)
class Asset:
    """A file, or some files of a folder, on the driver's disk."""

    name: str  # as the tables print it
    path: Path
    digest: str
    members: tuple[str, ...] = ()  # relative to `path`; empty if `path` is itself the file
    revision: str | None = None  # the commit, for what came from the Hub

    @classmethod
    def of_file(cls, name: str, path: Path) -> Asset:
        return cls(name, path.absolute(), store.files_digest(path))

    @classmethod
    def of_folder(cls, name: str, path: Path, files: list[Path] | None = None) -> Asset:
        members = sorted(file.relative_to(path).as_posix() for file in files or store.files_in(path))
        digest = store.digest({member: store.files_digest(path / member) for member in members})
        return cls(name, path.absolute(), digest, tuple(members))
