"""Showing users' text without letting it act on a terminal."""

import math
import re
import sys
from collections.abc import Iterable

# Control codes, invisible or direction-changing marks, and lone surrogates, which UTF-8 cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff]"
)


def printable(text: str) -> str:
    """Spells out the characters that would act on a terminal or hide from a reader."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_lines(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, "\n".join(lines).split("\n"))))


def size_text(megabytes: float) -> str:
    return f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{math.ceil(megabytes)} MB"
