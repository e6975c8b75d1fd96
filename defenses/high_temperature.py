from typing import ClassVar

import torch
from torch import Tensor, nn

from bench import Batch, Classifier, Defense, register_defense, setting


class Cooled(nn.Module):
    def __init__(self, head: nn.Module, temperature: float) -> None:
        super().__init__()
        self.head, self.temperature = head, temperature

    def forward(self, features: Tensor) -> Tensor:
        return self.head(features) / self.temperature


@register_defense(
    "high-temperature",
    title="High temperature",
    paper="Raina et al. 2024, Extreme Miscalibration and the Illusion of Adversarial Robustness",
)
class HighTemperature(Defense):
    """Trains on logits divided by a temperature, with every gradient scaled to norm 1 (Raina et al. 2024).

    The division stays at inference. Without it, saturated probabilities would pass for robustness.
    """

    is_replayable: ClassVar[bool] = True

    temperature: float = setting(200.0, gt=0)

    def build(self, model: Classifier) -> None:
        model.head = Cooled(model.head, self.temperature)

    def step(self, model: Classifier, batch: Batch) -> None:
        super().step(model, batch)
        gradients = [each.grad for each in model.parameters() if each.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True).clamp_min(1e-12)
        for gradient in gradients:
            gradient.div_(norm)
