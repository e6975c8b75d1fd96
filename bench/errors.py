"""Errors that the user can fix."""

import difflib
import errno
import os
from collections.abc import Iterable


class BenchError(Exception):
    """A problem with the user's input or machine. The command line prints it without a traceback."""


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> BenchError:
    """The one-line error for a name that does not exist, with the nearest one that does."""
    known = sorted(choices)
    if not known:
        return BenchError(f"unknown {kind} {name!r}: there are none")
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.4)
    hint = f"did you mean {by_lower_case[nearest[0]]!r}? " if nearest else ""
    return BenchError(f"unknown {kind} {name!r}: {hint}(known: {', '.join(known)})")


def last_line(error: Exception) -> str:
    """The cause, from an error whose message is a whole remote traceback."""
    return str(error).strip().splitlines()[-1]


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())


def os_problem(error: OSError) -> str:
    """The cause, and for a full disk the fix."""
    cause = error.strerror or str(error)
    # By its words, since errors from Rust libraries carry no number.
    is_full = any(os.strerror(code) in cause for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
    return cause + ": free some space, or write somewhere else" * is_full


class FatalError(BenchError):
    """Raised by a job, it stops the whole run and not only the cells that depend on the job."""
