from typing import ClassVar

from bench import Batch, Classifier, register_defense

from ._perturbation import Adversarial, clip_gradients


@register_defense(
    "pgd",
    title="PGD",
    paper="Madry et al. 2018, Towards Deep Learning Models Resistant to Adversarial Attacks",
)
class PGD(Adversarial):
    """Trains on the end point of an ascent in embedding space (Madry et al. 2018)."""

    is_replayable: ClassVar[bool] = True

    def step(self, model: Classifier, batch: Batch) -> None:
        self.pgd(model, batch)
        clip_gradients(model)
