from typing import ClassVar

from torch import Tensor

from bench import Batch, Classifier, Defense, register_defense, setting


@register_defense(
    "flooding",
    title="Flooding",
    paper="Ishida et al. 2020, Do We Need Zero Training Loss After Achieving Zero Training Error?",
)
class Flooding(Defense):
    """Ascends the loss whenever a batch's mean falls under a set level (Ishida et al. 2020).

    It floods from the first step, as the released code of Flooding-X (Liu et al. 2022) does.
    """

    is_replayable: ClassVar[bool] = True

    level: float = setting(0.1, ge=0)  # theirs for SST-2; they use 0.02 to 0.04 on other datasets

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        return (super().loss(model, batch) - self.level).abs() + self.level
