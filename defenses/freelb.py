from typing import ClassVar

from bench import Batch, Classifier, register_defense

from ._perturbation import Adversarial, clip_gradients


@register_defense(
    "freelb",
    title="FreeLB",
    paper="Zhu et al. 2020, FreeLB: Enhanced Adversarial Training for Natural Language Understanding",
)
class FreeLB(Adversarial):
    """Trains on every point of an ascent in embedding space (Zhu et al. 2020).

    As in the Subspace Defense authors' code, and unlike the original, each pass draws new dropout masks.
    """

    is_replayable: ClassVar[bool] = True

    def step(self, model: Classifier, batch: Batch) -> None:
        self.freelb(model, batch)
        clip_gradients(model)
