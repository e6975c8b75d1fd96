from typing import ClassVar

from bench import Classifier, Defense, Training, register_defense, setting


@register_defense(
    "logit-scaling",
    title="Logit scaling",
    paper="Raina et al. 2024, Extreme Miscalibration and the Illusion of Adversarial Robustness",
    control=True,
)
class LogitScaling(Defense):
    """A control: multiplies a fine-tuned model's logits, which changes no prediction (Raina et al. 2024).

    Any robustness that it seems to gain is a fault of the attack.
    """

    starts_from_finetune: ClassVar[bool] = True
    cost: ClassVar[float] = 0.05

    factor: float = setting(100.0, gt=0)

    def train(self, training: Training) -> Classifier:
        model = training.finetuned()
        for parameter in model.head.parameters():
            parameter.data.mul_(self.factor)
        return model
