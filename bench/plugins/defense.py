"""The base class of defenses."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ..registry.plugin import Plugin
from ..registry.registry import Registry

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from ..example import Fields
    from ..models.classifier import Classifier
    from ..models.tokens import Batch


class Defense(Plugin):
    """Plain fine-tuning. A defense overrides only the methods whose behaviour it changes."""

    starts_from_finetune: ClassVar[bool] = False
    """Whether `train` calls `training.finetuned()`. That model is then trained first, and once."""

    cost: ClassVar[float] = 1.0
    """Its training time relative to fine-tuning, for estimates and to start the longest work first."""

    is_replayable: ClassVar[bool] = False
    """Whether `step` does the same tensor operations on every batch, so that a GPU can replay it as a graph.

    It must read only the batch's tensors, and never their values. A subclass must set this again.
    """

    def build(self, model: Classifier) -> None:
        """Adds modules, such as `model.adapter`. Called on a new model, and before a stored one is loaded."""

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(model(batch).logits, batch.labels)

    def step(self, model: Classifier, batch: Batch) -> None:
        """Leaves one batch's gradients on the parameters. The loop then updates them."""
        self.loss(model, batch).backward()

    def train(self, training: Any) -> Classifier:
        """Runs the stages of training on a `bench.Training`."""
        return training.fit(training.new_model())

    def passes(self, epochs: int) -> float:
        """Roughly how often a training text goes forward and back, for estimates of time."""
        return epochs * self.cost

    def training_attack(self) -> str | None:
        """The name of the attack that `training.attack` runs, if `train` calls it."""
        return None

    def training_threats(self) -> Collection[str]:
        """The names of the threat models whose edits `train` asks `training.variants` for."""
        return ()

    def rewrite(self, text: str) -> str:
        """Changes each text before the model reads it at inference."""
        return text

    def predict(self, model: Classifier, texts: Sequence[Fields], rng: np.random.Generator) -> np.ndarray:
        """Logits as [texts, classes]. Any randomness should come from `rng`."""
        return model.logits([tuple(map(self.rewrite, fields)) for fields in texts])

    @classmethod
    def can_replay(cls) -> bool:
        return vars(cls).get("is_replayable", False)

    @classmethod
    def has_own_predict(cls) -> bool:
        return cls.predict is not Defense.predict

    @classmethod
    def acts_at_inference(cls) -> bool:
        return cls.has_own_predict() or cls.rewrite is not Defense.rewrite


DEFENSES = Registry("defense", Defense, "bench.defenses")
register_defense = DEFENSES.register
