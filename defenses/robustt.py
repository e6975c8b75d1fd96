import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from bench import Batch, Classifier, Training, register_defense, setting

from ._perturbation import Adversarial, clip_gradients

LOW, HIGH, TEMPERATURE = -0.1, 1.1, 2 / 3
PENALTY_RAMP = (1 / 30, 4 / 30)  # the released code's effective schedule, as shares of the stage


class Gate(nn.Module):
    """A hard-concrete gate on each weight of a matrix."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.scores = nn.Parameter(torch.full_like(weight, math.log(5)))

    def forward(self, weight: Tensor) -> Tensor:
        logits: Tensor = self.scores
        if self.training:
            logits = (torch.rand_like(logits).logit_(1e-4) + logits) / TEMPERATURE
        return weight * nn.functional.hardtanh(logits.sigmoid() * (HIGH - LOW) + LOW, 0, 1)

    def open_share(self) -> Tensor:
        return (self.scores + TEMPERATURE * math.log(HIGH / -LOW)).sigmoid().mean()


def prunable(model: Classifier) -> dict[str, nn.Module]:
    """Every layer with a weight matrix, but for the embeddings and the head."""
    return {
        name: module
        for name, module in model.hf.base_model.named_modules()
        if getattr(module, "weight", torch.empty(0)).dim() == 2 and not isinstance(module, nn.Embedding)
    }


def draw_ticket(scores: dict[str, Tensor], sparsity: float) -> dict[str, Tensor]:
    """Masks that drop the lowest `sparsity` of all scores, ranked together."""
    pooled = torch.cat([values.flatten() for values in scores.values()])
    kept = torch.ones_like(pooled)
    kept[pooled.argsort(stable=True)[: round(sparsity * len(pooled))]] = 0
    parts = kept.split([values.numel() for values in scores.values()])
    return {name: part.view_as(values) for (name, values), part in zip(scores.items(), parts, strict=True)}


@register_defense(
    "robustt",
    title="RobustT",
    paper="Zheng et al. 2022, Robust Lottery Tickets for Pre-trained Language Models",
)
class RobustT(Adversarial):
    """Robust lottery tickets (Zheng et al. 2022): learns which weights to prune, rewinds and retrains.

    Unlike in the released code, the fine-tuned weights are truly frozen while the masks are learnt,
    retraining lasts the grid's epochs, and the checkpoint is chosen on dev.
    """

    starts_from_finetune: ClassVar[bool] = True

    sparsity: float = setting(0.3, ge=0, lt=1)
    mask_epochs: int = setting(20, ge=1)
    mask_learning_rate: float = setting(0.1, gt=0)
    penalty_weight: float = setting(0.5, ge=0)

    def passes(self, epochs: int) -> float:
        return epochs + 4 * super().passes(self.mask_epochs)  # every weight draws its gate in every pass

    def train(self, training: Training) -> Classifier:
        masks = draw_ticket(self.learn_scores(training), self.sparsity)
        model = training.new_model()
        for name, layer in prunable(model).items():
            weight = layer.get_parameter("weight")
            weight.data.mul_(masks[name])
            # AdamW leaves a weight at 0 for as long as its gradient is 0.
            weight.register_hook(masks[name].mul)
        return training.fit(model)

    def learn_scores(self, training: Training) -> dict[str, Tensor]:
        model = training.finetuned().requires_grad_(False)
        gates = {}
        for name, layer in prunable(model).items():
            gates[name] = Gate(layer.get_parameter("weight"))
            parametrize.register_parametrization(layer, "weight", gates[name])
        training.fit_stage(
            "masks",
            model,
            self.mask_step,
            epochs=self.mask_epochs,
            learning_rate=self.mask_learning_rate,
            weight_decay=1e-6,
            keep_epoch="last",
        )
        return {name: gate.scores.detach() for name, gate in gates.items()}

    def mask_step(self, model: Classifier, batch: Batch) -> None:
        self.freelb(model, batch)
        clip_gradients(model)
        start, end = PENALTY_RAMP
        weight = self.penalty_weight * min(max((batch.progress - start) / (end - start), 0), 1)
        shares = [gate.open_share() for gate in model.modules() if isinstance(gate, Gate)]
        (weight * torch.stack(shares).mean()).backward()
