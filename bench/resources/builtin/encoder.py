from ...models.encoder import SentenceEncoder
from ..resource import ModelResource, Site, register_resource

ENCODER_TOKENS = 256  # what sentence-transformers reads; more if the victim does


@register_resource("encoder")
class Encoder(ModelResource):
    """The sentence encoder, which every run needs for the referee."""

    source: str = "sentence-transformers/all-MiniLM-L6-v2"

    def load(self, site: Site) -> SentenceEncoder:
        return SentenceEncoder(
            site.path, max(ENCODER_TOKENS, site.max_length), site.device, site.precision.search
        )
