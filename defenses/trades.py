import random
from collections.abc import Collection, Sequence
from dataclasses import field
from functools import partial
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from bench import Batch, Classifier, Fields, Output, Training, Variants, register_defense, setting

from .subspace import Subspace

USUAL_SHARE = 0.3


@register_defense(
    "trades",
    title="TRADES",
    paper="Zhang et al. 2019, Theoretically Principled Trade-off between Robustness and Accuracy",
)
class Trades(Subspace):
    """Cross-entropy, plus the divergence from the worst of a few randomly edited texts (Zhang et al. 2019).

    The worst is the one with the highest cross-entropy. `rank` adds the subspace projector, and `base`
    FreeLB or PGD.
    """

    threats: list[str] = field(default_factory=lambda: ["synonym", "typo"], metadata={"min_length": 1})
    # For each threat model, the share of the words that it can edit which one text has edited.
    shares: dict[str, Annotated[float, Field(gt=0, le=1)]] = field(
        default_factory=lambda: {"synonym": 0.6, "typo": 0.15}
    )
    candidates: int = setting(7, ge=1)
    weight: float = setting(2.0, ge=0)
    rank: int = setting(0, ge=0)  # 0: no projector
    base: Literal["freelb", "pgd", "none"] = "none"

    def passes(self, epochs: int) -> float:
        return epochs * (2.5 + self.candidates / 3) + super().passes(epochs) * (self.base != "none")

    def training_threats(self) -> Collection[str]:
        return self.threats

    def build(self, model: Classifier) -> None:
        if self.rank:
            super().build(model)

    def subspace_loss(self, clean: Output) -> Tensor:
        return super().subspace_loss(clean) if self.rank else clean.logits.new_zeros(())

    def train(self, training: Training) -> Classifier:
        return training.fit(self.new_model(training), step=partial(self.consistent_step, training))

    def consistent_step(self, training: Training, model: Classifier, batch: Batch) -> None:
        drawn = [self.drawn([training.variants(text, each) for each in self.threats]) for text in batch.texts]
        edited = model(model.encode(self.worst(model, drawn, batch.labels))).logits.log_softmax(1)
        clean = model(batch)
        divergence = F.kl_div(edited, clean.logits.log_softmax(1), reduction="batchmean", log_target=True)
        self.finish_step(model, batch, clean, self.weight * divergence)

    def drawn(self, variants: Sequence[Variants]) -> list[Fields]:
        """Each has edits from every threat model. The loop seeds `random` for each epoch."""

        def edits() -> dict[int, str]:
            chosen: dict[int, str] = {}
            for threat, (_, lists) in zip(self.threats, variants, strict=True):
                count = min(len(lists), max(1, round(self.shares.get(threat, USUAL_SHARE) * len(lists))))
                chosen |= {index: random.choice(lists[index]) for index in random.sample(list(lists), count)}
            return chosen

        return [variants[0].text.with_words(edits()) for _ in range(self.candidates)]

    def worst(self, model: Classifier, drawn: list[list[Fields]], labels: Tensor) -> list[Fields]:
        texts = list(dict.fromkeys(text for own in drawn for text in own))
        with model.scoring():
            fits = dict(
                zip(texts, torch.from_numpy(model.logits(texts)).log_softmax(1).tolist(), strict=True)
            )
        pairs = zip(drawn, labels.tolist(), strict=True)
        return [min((fits[text][label], text) for text in own)[1] for own, label in pairs]
