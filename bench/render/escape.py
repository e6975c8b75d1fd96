"""Keeps users' names and texts as text in each output format. Jinja does it for HTML."""

import re
from typing import Any

from ..printing import printable

# An underscore inside a word has no meaning in Markdown, so ag_news stays as it is.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_MARKDOWN_BLOCK = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+=]))")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_HTML = re.compile(r"[&>]|<(?!\d)")  # no tag starts with a digit, so <0.001 stays as it is
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*`"}  # \\ takes [ and * as its own
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "≤": r"$\leq$",
        "–": "--",
        "“": "``",
        "”": "''",
    }
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def for_markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", printable(text).strip())
    return _HTML.sub(lambda match: _ENTITIES[match[0]], escaped)


def for_markdown_line(text: str) -> str:
    """For the start of a line, where a dash or a number would open a list."""
    return _MARKDOWN_BLOCK.sub(r"\1\\", for_markdown(text))


def for_latex(text: str) -> str:
    return re.sub("-(?=-)", "-\x00", printable(text)).translate(_LATEX).replace("\x00", "{}")


def for_spreadsheet(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from reading a text as a formula."""
    if not isinstance(value, str):
        return value
    text = value if value.isascii() else value.encode(errors="backslashreplace").decode()
    return "'" + text if text.startswith(_FORMULA_STARTS) else text
