"""Natural language inference (NLI) models, which say how one text bears on another."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from ...errors import BenchError
from ...example import Fields
from ...models.classifier import Classifier
from ...models.screen import screened
from ..finder import Finder
from ..resource import Found, ModelResource, Site, register_resource

NLI_TOKENS = 512
CLOSE_CALL = 0.5  # in logits. Such a pair is read again in float32


@register_resource("nli")
class Inference(ModelResource):
    """The NLI model of the meaning check."""

    source: str = "facebook/bart-large-mnli"

    relation: ClassVar[str] = "contradiction"

    def find(self, finder: Finder) -> Found:
        if config := finder.config(self.source):
            self._class_in(config.get("id2label", {}))
        return super().find(finder)

    def load(self, site: Site) -> Reader:
        model = Classifier.from_checkpoint(site.path, NLI_TOKENS, site.device).freeze()
        return Reader(model, self._class_in(model.hf.config.id2label), site.precision.training)

    def _class_in(self, classes: Mapping[Any, Any]) -> int:
        for index, label in classes.items():
            if str(label).lower().startswith(self.relation[:6]):
                return int(index)
        raise BenchError(f"{self.source} cannot check meaning: none of its classes is named {self.relation}")


class Reader:
    """Reads (premise, hypothesis) pairs for one relation. Its answers are those of float32."""

    def __init__(self, model: Classifier, relation: int, precision: str) -> None:
        self.model, self.relation, self.precision = model, relation, precision

    def is_likeliest(self, pairs: Sequence[Fields]) -> np.ndarray:
        return self._leads(pairs, np.max, 0.0)

    def is_likely(self, pairs: Sequence[Fields], probability: np.ndarray) -> np.ndarray:
        return self._leads(pairs, np.logaddexp.reduce, np.log(probability / (1 - probability)))

    def _leads(self, pairs: Sequence[Fields], pooled: Any, by: Any) -> np.ndarray:
        def lead(logits: np.ndarray) -> np.ndarray:
            return logits[:, self.relation] - pooled(np.delete(logits, self.relation, 1), axis=1) - by

        model = self.model
        logits = screened(model, self.precision, model.logits, pairs, lambda x: abs(lead(x)) < CLOSE_CALL)
        return lead(logits) > 0
