from ...models.masked_lm import MaskedLM
from ..finder import Finder
from ..resource import Found, ModelResource, Site, register_resource


@register_resource("masked_lm")
class MaskedWords(ModelResource):
    """A masked language model, for the words that could stand in a word's place."""

    source: str = "google-bert/bert-base-uncased"

    def find(self, finder: Finder) -> Found:
        finder.require_offsets(self.source, "an attack that needs the masked LM")
        return super().find(finder)

    def load(self, site: Site) -> MaskedLM:
        return MaskedLM(site.path, site.device, site.precision.search)
