"""The perturbation of word embeddings that the adversarial defenses are built on."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from bench import Batch, Classifier, Defense, Output, setting

Loss = Callable[[Output, Batch], Tensor]
FollowUp = Callable[[Output, Batch, Tensor], Tensor]


def task_loss(output: Output, batch: Batch) -> Tensor:
    return F.cross_entropy(output.logits, batch.labels)


def clip_gradients(model: Classifier) -> None:
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)


def _norms(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values, dim=(1, 2), keepdim=True)


class Adversarial(Defense):
    """The defaults are those of the Subspace Defense authors' FreeLB code, for BERT-base."""

    steps: int = setting(5, ge=1)
    step_size: float = setting(0.03, ge=0)
    init_size: float = setting(0.05, ge=0)
    max_norm: float = setting(0.0, ge=0)  # 0: no bound

    def passes(self, epochs: int) -> float:
        return epochs * (self.steps + 0.5)

    def start(self, words: Tensor, batch: Batch) -> Tensor:
        mask = batch.mask[..., None]
        scale = self.init_size / (mask.sum(1, keepdim=True) * words.shape[-1]).sqrt()
        return torch.empty_like(words).uniform_(-1, 1) * mask * scale

    def ascend(self, delta: Tensor, gradient: Tensor) -> Tensor:
        delta = delta.detach() + self.step_size * gradient / _norms(gradient).clamp_min(1e-8)
        if self.max_norm:
            delta = delta * (self.max_norm / _norms(delta)).clamp_max(1)
        return delta

    def pgd(self, model: Classifier, batch: Batch) -> None:
        """Ascends `steps` times, then back-propagates the task loss at the last point alone."""
        words = model.embed(batch)
        delta = self.start(words, batch)
        for _ in range(self.steps):
            loss = task_loss(model(batch, words.detach() + delta.requires_grad_()), batch)
            delta = self.ascend(delta, torch.autograd.grad(loss, delta)[0])
        task_loss(model(batch, words + delta), batch).backward()

    def freelb(
        self, model: Classifier, batch: Batch, loss: Loss = task_loss, follow_up: FollowUp | None = None
    ) -> None:
        """Back-propagates the mean of `loss` over `steps` points on its own ascent.

        `follow_up` gives a further loss from each pass's output and gradient. It does not steer the ascent.
        """
        lookup = model.embed(batch)
        # The table's gradient is as large as the vocabulary, so it is formed once and not in each pass.
        words = lookup.detach().requires_grad_()
        delta = self.start(words, batch)
        for _ in range(self.steps):
            output = model(batch, words + delta.requires_grad_())
            (loss(output, batch) / self.steps).backward(retain_graph=follow_up is not None)
            assert delta.grad is not None
            gradient = delta.grad.clone()
            if follow_up:
                (follow_up(output, batch, gradient) / self.steps).backward()
            delta = self.ascend(delta, gradient)
        if lookup.requires_grad:
            lookup.backward(words.grad)
