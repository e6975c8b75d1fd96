from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from bench import Batch, Classifier, Output, Training, principal_directions, register_defense, setting

from ._hsic import MIN_ROWS, hsic
from ._perturbation import Adversarial, clip_gradients, task_loss

PCA_ROWS = 2000


class Projector(nn.Module):
    """Down to `rank` dimensions and back. With one layer, the same matrix serves both ways."""

    def __init__(self, width: int, rank: int, layers: int, relu: bool) -> None:
        super().__init__()
        self.down = nn.Linear(width, rank)
        self.activation = nn.ReLU() if relu else nn.Identity()
        self.up = nn.Linear(rank, width, bias=False) if layers == 2 else None
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        code = self.activation(self.down(features))
        return (self.up(code) if self.up else code @ self.down.weight) + self.bias

    @torch.no_grad()
    def start_from(self, features: Tensor) -> None:
        """Becomes the projection onto the features' principal directions."""
        mean, _, directions = principal_directions(features)
        top = directions[: self.down.out_features]
        self.down.weight.copy_(top)
        self.down.bias.copy_(-top @ mean)
        self.bias.copy_(mean)
        if self.up:
            self.up.weight.copy_(top.T)


@register_defense(
    "subspace",
    title="Subspace Defense",
    paper="Zheng et al. 2024, Subspace Defense: Discarding Adversarial Perturbations by Learning a "
    "Subspace for Clean Signals",
)
class Subspace(Adversarial):
    """Learns a low-rank projection of the features, with reconstruction and HSIC losses (Zheng et al. 2024).

    The paper's objective is lowest for constant features, and taken literally it collapses to a constant
    classifier. So by default the reconstruction error is relative to the features' variance, both added
    losses are ramped in to a tenth of their weight, and the projector starts from PCA. For the literal
    form, set `reduction` to "sum", `loss_weight` to 1, `ramp` to 0 and `init` to "random".
    """

    is_replayable: ClassVar[bool] = True

    rank: int = setting(5, ge=1)
    loss_weight: float = setting(0.1, ge=0)  # of the two added losses together
    hsic_weight: float = setting(1.0, ge=0)
    reduction: Literal["relative", "mean", "sum"] = "relative"
    base: Literal["freelb", "pgd", "none"] = "freelb"
    layers: Literal[1, 2] = 2
    relu: bool = False
    init: Literal["pca", "random"] = "pca"
    ramp: float = setting(0.5, ge=0, le=1)  # the share of training over which the added losses rise

    def build(self, model: Classifier) -> None:
        model.adapter = Projector(model.width, min(self.rank, model.width), self.layers, self.relu)

    def train(self, training: Training) -> Classifier:
        return training.fit(self.new_model(training))

    def new_model(self, training: Training) -> Classifier:
        model = training.new_model()
        if self.init == "pca" and isinstance(model.adapter, Projector):
            model.adapter.start_from(model.features([row.fields for row in training.examples[:PCA_ROWS]]))
        return model

    def step(self, model: Classifier, batch: Batch) -> None:
        self.finish_step(model, batch, model(batch))

    def finish_step(self, model: Classifier, batch: Batch, clean: Output, loss: Tensor | float = 0) -> None:
        """`loss` is any further one that uses the clean pass."""
        progress = torch.as_tensor(batch.progress, dtype=torch.float64)
        ramp = (progress / self.ramp).clamp_max(1) if self.ramp else 1
        loss = loss + ramp * self.loss_weight * self.subspace_loss(clean)
        if self.base == "none":
            (loss + task_loss(clean, batch)).backward()
        else:
            loss.backward()
            getattr(self, self.base)(model, batch)
        clip_gradients(model)

    def subspace_loss(self, clean: Output) -> Tensor:
        residual = clean.features - clean.adapted
        loss = residual.square().mean()
        if self.reduction == "sum":
            loss = loss * residual.shape[1]
        if len(residual) < MIN_ROWS:  # too few rows for a variance or for HSIC
            return 0 * loss if self.reduction == "relative" else loss
        if self.reduction == "relative":
            loss = loss / clean.features.var(0).mean().clamp_min(1e-12)
        return loss + self.hsic_weight * hsic(clean.adapted, residual)
