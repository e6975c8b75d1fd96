"""A fixed quarter of every threat model's edits, which no defense may train on."""

import zlib

ONE_IN = 4
WITHHELD, OFFERED = ":withheld", ":offered"  # after a threat model's name, they stand for one part of it


def whole(name: str) -> str:
    return name.removesuffix(WITHHELD).removesuffix(OFFERED)


def is_in(name: str, word: str, replacement: str) -> bool:
    """Whether the edit is in that part. A swap and its reverse are on one side, in every text."""
    if name == whole(name):
        return True
    pair = " ".join(sorted((word.lower(), replacement.lower())))
    return (zlib.crc32(pair.encode()) % ONE_IN == 0) == name.endswith(WITHHELD)
