"""SIGTERM, by which schedulers stop a job, acts like Ctrl-C."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TERMINATED = 128 + signal.SIGTERM


def _stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, _already_stopping)
    raise KeyboardInterrupt


def _already_stopping(*_: object) -> None:
    """A second signal must not cut the clean-up short."""


def take_over_sigterm() -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _stop)


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    before = signal.getsignal(signal.SIGTERM)
    take_over_sigterm()
    try:
        yield
    except KeyboardInterrupt:
        # The exception cannot tell, since Ray replaces any that is raised while it waits.
        if signal.getsignal(signal.SIGTERM) is _already_stopping:
            raise SystemExit(TERMINATED) from None
        raise
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)
