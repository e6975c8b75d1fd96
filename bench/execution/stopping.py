"""SIGTERM, by which schedulers stop a job, acts like Ctrl-C."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TERMINATED = 128 + signal.SIGTERM


class _Terminated(KeyboardInterrupt):
    pass


def take_over_sigterm() -> None:
    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the clean-up short
        raise _Terminated

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, stop)


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    before = signal.getsignal(signal.SIGTERM)
    take_over_sigterm()
    try:
        yield
    except _Terminated:
        raise SystemExit(TERMINATED) from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)
