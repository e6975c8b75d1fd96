from typing import ClassVar

from ..resource import register_resource
from .nli import Inference


@register_resource("gate")
class Gate(Inference):
    """The NLI model of the meaning gate."""

    source: str = "cross-encoder/nli-MiniLM2-L6-H768"

    relation: ClassVar[str] = "entailment"
