"""The driver's stand-in on the cluster: it serves its files to other nodes and collects heartbeats."""

from pathlib import Path

from .. import store

CHUNK_BYTES = 32 * 2**20


class Courier:
    """A Ray actor on the driver's node."""

    def __init__(self) -> None:
        self._beats: dict[int, tuple[int, float]] = {}
        self._news: list[tuple[Path, str, bool]] = []

    def tell(self, result: Path, text: str, ends_epoch: bool) -> None:
        self._news.append((result, text, ends_epoch))

    def beat(self, worker: int, share_done: float) -> None:
        self._beats[worker] = self._beats.get(worker, (0, 0))[0] + 1, share_done

    def beats(self) -> tuple[dict[int, tuple[int, float]], list[tuple[Path, str, bool]]]:
        """For each worker, the number of its heartbeats and its last share done. Then the unread news."""
        news, self._news = self._news, []
        return self._beats, news

    def names(self, folder: Path) -> list[str]:
        return [file.name for file in store.files_in(folder) if not file.name.startswith(".")]

    def read(self, path: Path, offset: int) -> bytes:
        with path.open("rb") as stream:
            stream.seek(offset)
            return stream.read(CHUNK_BYTES)

    def write(self, path: Path, upload: str, offset: int, chunk: bytes) -> None:
        """An empty chunk ends the upload, and only then does the file appear."""
        parts = path.with_name(f".{upload}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        with parts.open("rb+" if offset else "wb") as stream:
            stream.seek(offset)
            stream.write(chunk)
        if not chunk:
            with store.atomic(path) as scratch:
                parts.replace(scratch)

    def delete(self, path: Path) -> None:
        path.unlink(missing_ok=True)
