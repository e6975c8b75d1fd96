"""A URL that speaks Hugging Face's format for text classification."""

import ipaddress
import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any, ClassVar

import urllib3

from ..assets import Asset
from ..errors import BenchError, FatalError, one_line
from ..registry.plugin import setting
from .function import hub_input
from .source import Answering, BlackBox

TOKEN_VARIABLE = "BENCH_VICTIM_TOKEN"
TOO_LARGE, BUSY = 413, (408, 429, 502, 503, 504)
BAD_TEXT = (400, 413, 422, 424, 500)
# Text Embeddings Inference reads a flat list as one pair, and a server of the user's own may take no options.
DIALECTS: list[Callable[[list[Any]], dict[str, Any]]] = [
    lambda texts: {"inputs": list(map(hub_input, texts)), "parameters": {"top_k": None, "truncation": True}},
    lambda texts: {"inputs": [[each] if isinstance(each, str) else each for each in texts], "truncate": True},
    lambda texts: {"inputs": list(map(hub_input, texts))},
]


@dataclass(frozen=True, kw_only=True)
class HttpSettings:
    batch_size: int = setting(32, ge=1)
    concurrency: int = setting(4, ge=1, le=256)
    rate: float = setting(20, gt=0)  # requests a second
    timeout: float = setting(60, gt=0)
    retries: int = setting(20, ge=0)


@dataclass(eq=False)
class Endpoint(BlackBox):
    stays_here: ClassVar[bool] = True  # so that one client bounds the load, and the token goes to no worker
    jitter: ClassVar[float] = 0.02  # servers round, and batch one text with others

    url: str
    settings: HttpSettings

    def __post_init__(self) -> None:
        try:
            parts = urllib3.util.parse_url(self.url)
        except ValueError:
            raise BenchError("the victim's URL has no valid host and port") from None
        if parts.auth or parts.query or not parts.host:
            raise BenchError(
                f"a victim's URL needs a host, and no password or query: put a token in {TOKEN_VARIABLE}"
            )

    def identity(self) -> Any:
        return self.url

    def open(self, fetch: Callable[[Asset], Path], device: str, max_length: int) -> Answering:
        return _Client(self.url, self.settings)


class _Client:
    def __init__(self, url: str, settings: HttpSettings) -> None:
        self._url, self._settings, self._size = url, settings, settings.batch_size
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        parts = urllib3.util.parse_url(url)
        if self._token and not (self._token.isascii() and self._token.isprintable()):
            raise FatalError(f"{TOKEN_VARIABLE} holds characters that a header cannot")
        if self._token and parts.scheme == "http" and not _is_loopback(str(parts.host)):
            raise FatalError(f"{url} would get the token unencrypted: use https, or unset {TOKEN_VARIABLE}")
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        self._pool = urllib3.PoolManager(
            headers=headers, maxsize=settings.concurrency, timeout=settings.timeout
        )
        self._dialect: Callable[[list[Any]], dict[str, Any]] | None = None
        self._turn, self._due, self._stopped = threading.Lock(), 0.0, threading.Event()

    def __call__(self, texts: list[Any]) -> list[Any]:
        self._dialect = self._dialect or self._find_dialect(texts[0])
        self._stopped = threading.Event()
        with ThreadPoolExecutor(self._settings.concurrency) as threads:
            try:
                return [
                    each for some in threads.map(self._answers, batched(texts, self._size)) for each in some
                ]
            finally:
                self._stopped.set()  # after an error or Ctrl-C, no thread goes on retrying

    def _find_dialect(self, text: Any) -> Callable[[list[Any]], dict[str, Any]]:
        for dialect in DIALECTS:
            response = self._post(dialect([text] * 3), connect=1)
            if response.status in (200, TOO_LARGE):
                return dialect
        raise FatalError(self._problem(response))

    def _answers(self, texts: tuple[Any, ...]) -> list[Any]:
        assert self._dialect
        if len(texts) > self._size:
            return [each for some in batched(texts, self._size) for each in self._answers(some)]
        response = self._post(self._dialect(list(texts)))
        if response.status == TOO_LARGE and len(texts) > 1:
            half = (len(texts) + 1) // 2
            found = self._answers(texts[:half]) + self._answers(texts[half:])
            self._size = min(self._size, half)  # only now, since one long text may have been the cause
            return found
        if response.status != 200:
            raise BenchError(self._problem(response))
        with suppress(ValueError):
            if isinstance(found := response.json(), list) and found:
                # For one text, some servers leave out the outer list.
                found = [found] if len(texts) == 1 and isinstance(found[0], dict) else found
                if len(found) == len(texts):
                    return found
        raise FatalError(f"{self._url} must answer with a JSON list that has an entry for each input")

    def _post(self, body: dict[str, Any], connect: int | None = None) -> Any:
        wait = self._wait

        class Paced(urllib3.Retry):
            def parse_retry_after(self, retry_after: str) -> float:
                """Servers also send fractions, which the standard lacks."""
                with suppress(ValueError, OverflowError):
                    retry_after = str(math.ceil(float(retry_after)))
                with suppress(urllib3.exceptions.InvalidHeader):
                    return super().parse_retry_after(retry_after)
                return 0

            def sleep(self, response: Any = None) -> None:
                wait(max(self.get_backoff_time(), (response and self.get_retry_after(response)) or 0))

        retry = Paced(
            self._settings.retries,
            connect,
            other=0,
            allowed_methods=None,
            status_forcelist=BUSY,
            backoff_factor=0.25,
            backoff_max=15,
        )
        wait(0)
        try:
            response = self._pool.request("POST", self._url, json=body, retries=retry, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            cause = self._without_token(one_line(getattr(error, "reason", None) or error))
            raise FatalError(
                f"{self._url} does not answer ({cause}): run the command again to go on"
            ) from None
        if response.status not in (200, *BAD_TEXT):
            raise FatalError(self._problem(response))
        return response

    def _wait(self, pause: float) -> None:
        """For a turn within the rate. A pause that one thread is asked for holds for all of them."""
        with self._turn:
            self._due = max(self._due, time.monotonic() + pause)
        while not self._stopped.is_set():
            with self._turn:
                if (left := self._due - time.monotonic()) <= 0:
                    self._due = time.monotonic() + 1 / self._settings.rate
                    return
            self._stopped.wait(left)
        raise BenchError("another request has failed")

    def _problem(self, response: Any) -> str:
        advice = {401: f"set {TOKEN_VARIABLE}", 403: f"check {TOKEN_VARIABLE}"}.get(response.status)
        if response.get_redirect_location():
            advice = "it redirects, and texts go only to the URL that you give"
        said = self._without_token(" ".join(response.data.decode(errors="replace").split()))[:200]
        return f"{self._url} answered {response.status}: {advice or said}"

    def _without_token(self, text: str) -> str:
        return text.replace(self._token, "[token]") if self._token else text


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"
