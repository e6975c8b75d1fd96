"""The edits of a training text that a defense may learn from."""

from collections.abc import Mapping
from functools import cache

from ..example import Fields
from ..threat.limits import ThreatLimits


class Variants:
    """A word's list is made when it is first asked for, since a long text has thousands of typos."""

    def __init__(self, limits: ThreatLimits) -> None:
        self.text = limits.text
        self.positions = limits.positions
        """The indices of the words that an attacker may edit."""
        self.replacements = cache(limits.replacements_of)
        """From a word's index to what it may become."""

    def edited(self, edits: Mapping[int, str]) -> Fields:
        fields = list(self.text.fields)
        for index in sorted(edits, reverse=True):
            field, start, end = self.text.spans[index]
            fields[field] = fields[field][:start] + edits[index] + fields[field][end:]
        return tuple(fields)
