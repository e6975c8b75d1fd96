from typing import ClassVar

from torch import nn

from bench import Classifier, Defense, Training, principal_directions, projection, register_defense, setting


@register_defense(
    "svd-projection",
    title="SVD projection",
    paper="Zheng et al. 2024, Subspace Defense: Discarding Adversarial Perturbations by Learning a "
    "Subspace for Clean Signals",
)
class SvdProjection(Defense):
    """Projects a fine-tuned model's features onto their top singular directions (Zheng et al. 2024).

    The paper fits them on test features and leaves out the mean. Here they come from training features,
    and the mean is restored.
    """

    starts_from_finetune: ClassVar[bool] = True
    cost: ClassVar[float] = 0.05

    rank: int = setting(2, ge=1)
    rows: int = setting(10_000, ge=2)

    def build(self, model: Classifier) -> None:
        model.adapter = nn.Linear(model.width, model.width)

    def train(self, training: Training) -> Classifier:
        model = training.finetuned()
        features = model.features([example.fields for example in training.examples[: self.rows]])
        mean, _, directions = principal_directions(features)
        model.adapter = projection(mean, directions[: self.rank])
        return model
