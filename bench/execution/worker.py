"""The Ray actor that runs jobs, and its workspace on a node that cannot see the driver's disk."""

import shutil
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock

from .. import store
from ..assets import Asset
from ..errors import BenchError
from ..jobs.base import Job, Upstream
from ..jobs.workspace import Workspace, tune_process
from ..models.batching import Batcher
from ..records.shards import JobResult
from ..registry.fingerprint import refuse_other_code
from .courier import CHUNK_BYTES
from .pool import Failure, run_job

SECONDS_BETWEEN_BEATS = 0.5


class Worker:
    def __init__(
        self,
        number: int,
        courier: Any,
        driver_node: str,
        threads: int,
        gpu_share: float,
        code: dict[str, str],
    ) -> None:
        tune_process(threads)
        self._number, self._courier, self._last_beat = number, courier, 0.0
        self._share_done, self._code = 0.0, code
        Batcher.after_batch.append(lambda: self._beat(self._share_done))
        is_local = ray.get_runtime_context().get_node_id() == driver_node
        self._workspace = Workspace(self._beat) if is_local else RemoteWorkspace(self._beat, courier)
        self._workspace.gpu_share = gpu_share or 1.0

    def ready(self) -> None:
        pass

    def run(self, job: Job, upstream: Upstream, path: Path) -> JobResult | Failure:
        self._share_done, self._workspace.on_news = 0.0, partial(self._courier.tell.remote, path)
        outcome = run_job(job, self._workspace, upstream, path)
        try:
            refuse_other_code(self._code)
        except BenchError as error:
            outcome = Failure(str(error), fatal=True)
        return outcome

    def _beat(self, share_done: float) -> None:
        self._share_done = share_done
        if time.monotonic() - self._last_beat > SECONDS_BETWEEN_BEATS:
            self._last_beat = time.monotonic()
            self._courier.beat.remote(self._number, share_done)


class RemoteWorkspace(Workspace):
    """Copies what it needs through Ray into this node's own cache, once for all the node's workers."""

    def __init__(self, on_progress: Callable[[float], None], courier: Any) -> None:
        super().__init__(on_progress)
        self._courier, self._cache = courier, store.home() / "from-driver"

    def fetch(self, asset: Asset) -> Path:
        local = self._cache / asset.digest / ("" if asset.members else asset.path.name)
        with FileLock(self._cache / f"{asset.digest}.lock"):
            for member in asset.members or [""]:
                if not (local / member).is_file():
                    self._download(asset.path / member, local / member)
        return local

    def open_folder(self, folder: Path) -> Path:
        local = self._cache / "training" / folder.name
        shutil.rmtree(local, ignore_errors=True)
        local.mkdir(parents=True)
        for name in ray.get(self._courier.names.remote(folder)):
            self._download(folder / name, local / name)
        return local

    def upload(self, file: Path, folder: Path) -> None:
        upload, chunk = uuid.uuid4().hex, b"start"
        with file.open("rb") as stream:
            while chunk:
                offset, chunk = stream.tell(), stream.read(CHUNK_BYTES)
                ray.get(self._courier.write.remote(folder / file.name, upload, offset, chunk))

    def close_folder(self, local: Path, folder: Path, keep: list[str]) -> None:
        for name in set(ray.get(self._courier.names.remote(folder))) - set(keep):
            ray.get(self._courier.delete.remote(folder / name))
        shutil.rmtree(local)

    def _download(self, source: Path, destination: Path) -> None:
        with store.atomic(destination) as scratch, scratch.open("wb") as stream:
            while chunk := ray.get(self._courier.read.remote(source, stream.tell())):
                stream.write(chunk)
