"""Putting tokens into a text by offset, since decoding would lose its case and spacing."""

import re
from collections.abc import Sequence
from typing import Any

from bench import Fields

Place = tuple[int, int, int]  # field, start, end
_UNUSED = re.compile(r"\[unused\d+\]")


def spellings(tokenizer: Any, size: int) -> list[str]:
    """How each token is written after a word, with its space if it has one. Empty for those not to write."""
    anchor = tokenizer("a", add_special_tokens=False)["input_ids"][-1]
    backend = tokenizer.backend_tokenizer
    prefix = len(backend.decode([anchor]))
    decoded = backend.decode_batch([[anchor, token] for token in range(min(size, len(tokenizer)))])
    written = [text[prefix:] if _is_writable(text[prefix:].strip()) else "" for text in decoded]
    for token in tokenizer.all_special_ids:
        if token < len(written):
            written[token] = ""
    return written + [""] * (size - len(written))


def _is_writable(piece: str) -> bool:
    return bool(piece) and piece.isprintable() and "\ufffd" not in piece and not _UNUSED.fullmatch(piece)


def splice(fields: Fields, edits: Sequence[tuple[Place, str]]) -> Fields:
    """Writes each spelling over its place. Spacing changes only where the token needs it."""
    texts = list(fields)
    for (field, start, end), spelling in sorted(edits, reverse=True):
        text, piece = texts[field], spelling.strip()
        start = end - len(text[start:end].lstrip())  # byte-level offsets take in the space before
        before, after = text[:start], text[end:]
        if piece[0].isalnum() and not spelling[0].isspace():
            before = before.rstrip(" ")
        elif piece[0].isalnum() and before[-1:].isalnum():
            before += " "
        if piece[-1].isalnum() and after[:1].isalnum() and not text[end - 1].isalnum():
            after = " " + after
        texts[field] = before + piece + after
    return tuple(texts)
