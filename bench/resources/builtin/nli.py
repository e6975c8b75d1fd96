from collections.abc import Mapping
from typing import Any

from ...errors import BenchError
from ...models.classifier import Classifier
from ..finder import Finder
from ..resource import Found, ModelResource, Site, register_resource

NLI_TOKENS = 512


@register_resource("nli")
class Inference(ModelResource):
    """The classifier of the meaning check, with the number of its contradiction class."""

    source: str = "facebook/bart-large-mnli"

    def find(self, finder: Finder) -> Found:
        if config := finder.config(self.source):
            self._contradiction(config.get("id2label", {}))
        return super().find(finder)

    def load(self, site: Site) -> tuple[Classifier, int]:
        model = Classifier.from_checkpoint(site.path, NLI_TOKENS, site.device).freeze()
        return model, self._contradiction(model.hf.config.id2label)

    def _contradiction(self, classes: Mapping[Any, Any]) -> int:
        for index, label in classes.items():
            if str(label).lower().startswith("contradict"):
                return int(index)
        raise BenchError(f"{self.source} cannot check meaning: none of its classes is named contradiction")
