"""How a person reads a word that is misspelt, disguised or glued to others."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from os.path import commonprefix

import regex

from ..resources.builtin.dictionary import Dictionary
from .edits import is_cut
from .negation import is_negation

_UNSEEN = regex.compile(r"[\p{Mn}\p{Default_Ignorable_Code_Point}]")
_PART = regex.compile(r"[\p{L}\p{N}]+(?:'(?:s|t|d|m|re|ve|ll)\b)?")
_FOREIGN = regex.compile(r"[^\P{L}\p{Latin}]")
# A 1 stands for either letter.
_LEET = [str.maketrans("4@301!5$7", f"aaeo{one}isst") for one in "il"]


@lru_cache(2**16)
def folded(word: str) -> str:
    """In lower case, without accents, invisible characters or look-alike letters."""
    if not word.isascii():
        import disarm

        bare = _UNSEEN.sub("", unicodedata.normalize("NFKD", word.replace("’", "'")))
        word = disarm.normalize_confusables(bare)
    return word.lower()


def is_foreign(word: str) -> bool:
    """Whether it has letters of another script that stand for no Latin ones."""
    return not word.isascii() and _FOREIGN.search(folded(word)) is not None


def one_slip_apart(first: str, second: str) -> bool:
    """A character is dropped, added or replaced, or two neighbours are swapped."""
    start = len(commonprefix([first, second]))
    first, second = first[start:][::-1], second[start:][::-1]
    end = len(commonprefix([first, second]))
    first, second = first[end:], second[end:]
    return max(len(first), len(second)) <= 1 or (len(first) == 2 and first == second[::-1])


def is_broken_up(word: str, pieces: Sequence[str]) -> bool:
    """Whether the pieces are the word with gaps in it, or with a mark in place of a letter."""
    if not pieces or (pieces[0][0] != word[0] and pieces[0].isalnum()):
        return False
    if is_cut(word, pieces):
        return True
    has_mark = any(len(piece) == 1 and not piece.isalnum() for piece in pieces)
    return has_mark and word not in pieces and len(word) > 2 and one_slip_apart(word, "".join(pieces))


def stands_for(word: str, pieces: Sequence[str], dictionary: Dictionary) -> bool:
    """Whether a reader takes the pieces for the word: they are a slip or a disguise, and no other word."""
    old, apart = folded(word), [folded(piece) for piece in pieces]
    new = "".join(apart)
    if not is_negation(old) and any(map(is_negation, apart)) and all(each in dictionary for each in apart):
        return False  # as "not able" is not "notable"
    if new == old:
        return True
    if not any(map(str.isalpha, old)) or any(map(str.isdigit, old)) or _FOREIGN.search(old):
        return False
    if old in (new.translate(table) for table in _LEET):
        return True
    if _known(new, dictionary) or sum(map(is_negation, parts(new))) > sum(map(is_negation, parts(old))):
        return False
    is_jumbled = (new[:1], new[-1:], sorted(new)) == (old[0], old[-1], sorted(old))
    return len(old) > 1 and (is_jumbled or one_slip_apart(old, new))


@lru_cache(2**12)
def parts(unit: str) -> list[str]:
    """The folded words that are strung together in it. An ending such as 's stays with its word."""
    return _PART.findall(folded(unit))


def words_read(unit: str, dictionary: Dictionary) -> list[str]:
    """The words that a reader finds in a new unit, in lower case. A mark has none."""
    if known := _known(folded(unit), dictionary):
        return [known]
    found = (_known(part, dictionary) or part for part in parts(unit))
    return [
        word for part in found for word in ([part] if is_negation(part) else dictionary.words_meant(part))
    ]


def _known(word: str, dictionary: Dictionary) -> str | None:
    if not any(map(str.isalpha, word)):
        return None
    readings = (word, *(word.translate(table) for table in _LEET))
    return next((each for each in readings if each in dictionary or is_negation(each)), None)
