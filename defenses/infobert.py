import math
from functools import partial

import torch
from torch import Tensor, nn

from bench import Batch, Classifier, Output, Training, register_defense, setting

from ._perturbation import Adversarial, clip_gradients, task_loss

CRITIC_WIDTH = 300


class Critic(nn.Module):
    def __init__(self, token_width: int, summary_width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(token_width + summary_width, CRITIC_WIDTH)
        self.score = nn.Sequential(nn.ReLU(), nn.Linear(CRITIC_WIDTH, 1), nn.Softplus())

    def forward(self, tokens: Tensor, summaries: Tensor) -> Tensor:
        """The InfoNCE bound on the information shared by paired rows."""
        # The first layer acts on a concatenation, so its halves are applied once and added for all pairs.
        for_tokens, for_summaries = self.hidden.weight.split([tokens.shape[1], summaries.shape[1]], dim=1)
        hidden = (summaries @ for_summaries.T + self.hidden.bias)[:, None] + tokens @ for_tokens.T
        scores = self.score(hidden)[..., 0]
        return (scores.diagonal() - scores.logsumexp(1)).mean() + math.log(len(scores))


@register_defense(
    "infobert",
    title="InfoBERT",
    paper="Wang et al. 2021, InfoBERT: Improving Robustness of Language Models from an Information "
    "Theoretic Perspective",
)
class InfoBERT(Adversarial):
    """FreeLB with an information bottleneck and anchored features (Wang et al. 2021).

    It follows the released code's sixth estimator, in which the bottleneck's weight is constant.
    """

    steps: int = setting(3, ge=1)
    step_size: float = setting(0.04, ge=0)
    init_size: float = setting(0.08, ge=0)
    bottleneck_weight: float = setting(5e-3, ge=0)
    anchor_weight: float = setting(5e-3, ge=0)
    anchor_low: float = setting(0.5, ge=0, le=1)
    anchor_high: float = setting(0.9, ge=0, le=1)

    def train(self, training: Training) -> Classifier:
        model = training.new_model()
        with torch.no_grad():
            output = model(model.encode([training.examples[0].fields]))
        model.scaffold["critic"] = Critic(output.embedded.shape[-1], output.summary.shape[-1])
        return training.fit(model)

    def step(self, model: Classifier, batch: Batch) -> None:
        self.freelb(model, batch, self.steering_loss, partial(self.anchor_loss, model.scaffold["critic"]))
        clip_gradients(model)

    def steering_loss(self, output: Output, batch: Batch) -> Tensor:
        tokens = output.embedded[batch.mask]
        others = tokens.index_select(0, torch.randint(len(tokens), (len(tokens),), device=tokens.device))
        bottleneck = (tokens - others).square().sum(-1).mean() / 2
        return task_loss(output, batch) + self.bottleneck_weight * bottleneck

    def anchors(self, gradient: Tensor, batch: Batch) -> Tensor:
        """Marks the tokens whose gradient norms rank within the band, in their own example."""
        norms = gradient.norm(dim=-1).masked_fill(~batch.mask, math.inf)
        ranks = norms.argsort(dim=1, stable=True).argsort(dim=1)
        lengths = batch.mask.sum(1, keepdim=True).double()
        return (ranks >= (self.anchor_low * lengths).ceil()) & (ranks < (self.anchor_high * lengths).ceil())

    def anchor_loss(self, critic: nn.Module, output: Output, batch: Batch, gradient: Tensor) -> Tensor:
        rows, columns = self.anchors(gradient, batch).nonzero(as_tuple=True)
        if not len(rows):
            return 0 * output.summary.sum()
        order = torch.randperm(len(rows), device=rows.device)
        tokens = output.embedded[rows[order], columns[order]].split(len(gradient))
        summaries = output.summary.index_select(0, rows[order]).split(len(gradient))
        return -self.anchor_weight * torch.stack(list(map(critic, tokens, summaries))).mean()
