from collections.abc import Sequence

from ..finder import Finder
from ..nltk_data import find_nltk_data
from ..resource import Found, Resource, Site, register_resource


@register_resource("stop_words")
class StopWords(Resource):
    """NLTK's English stop words, as a set."""

    def find(self, finder: Finder) -> Found:
        return Found(find_nltk_data("stop_words", finder))

    def load(self, site: Site) -> frozenset[str]:
        return frozenset(site.path.read_text(encoding="utf-8").split())

    def content(self, site: Site, texts: Sequence[str]) -> list[str]:
        return sorted(self.load(site))
