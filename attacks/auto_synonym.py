from typing import ClassVar

from bench import register_attack, setting

from ._exact import ExactSearch


@register_attack("auto-synonym", title="Exact search (synonyms)")
class AutoSynonym(ExactSearch):
    """Tries every swap and every pair of swaps, and searches on up to the word limit."""

    threat: ClassVar[str] = "synonym"

    exact_edits: int = setting(2, ge=1)
