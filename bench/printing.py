"""Showing users' text without letting it act on a terminal."""

import math
import sys
from collections.abc import Iterable

import regex

_HIDDEN = r"\p{Default_Ignorable_Code_Point}\p{Cf}\p{Zl}\p{Zp}[\p{Zs}--[ \xa0\u3000]]"
_INVISIBLE = regex.compile(f"(?V1)[{_HIDDEN}]")
# With control codes, and lone surrogates, which UTF-8 cannot hold.
_UNPRINTABLE = regex.compile(rf"(?V1)[{_HIDDEN}\p{{Cc}}\p{{Cs}}]")


def printable(text: str) -> str:
    """Spells out the characters that would act on a terminal or hide from a reader."""
    return _UNPRINTABLE.sub(_spelt_out, text)


def visible(text: str) -> str:
    """Spells out only those that hide."""
    return _INVISIBLE.sub(_spelt_out, text)


def _spelt_out(match: regex.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_lines(lines: Iterable[str]) -> None:
    print("\n".join(map(printable, "\n".join(lines).split("\n"))))


def size_text(megabytes: float) -> str:
    return f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{math.ceil(megabytes)} MB"
