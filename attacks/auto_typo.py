from typing import ClassVar

from bench import register_attack

from ._exact import ExactSearch


@register_attack("auto-typo", title="Exact search (typos)")
class AutoTypo(ExactSearch):
    """Tries every typo, and searches on up to the word limit."""

    threat: ClassVar[str] = "typo"
    edits_per_word: ClassVar[float] = 12
