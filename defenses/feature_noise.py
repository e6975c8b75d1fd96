from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch

from bench import Classifier, Defense, Fields, Training, register_defense, setting


@register_defense("feature-noise", title="Feature noise", control=True)
class FeatureNoise(Defense):
    """A control: adds Gaussian noise to a fine-tuned model's features at inference.

    On average its logits are those of that model, so any robustness that it seems to gain is a fault of
    the attack.
    """

    starts_from_finetune: ClassVar[bool] = True
    cost: ClassVar[float] = 0.05

    noise: float = setting(0.5, gt=0)  # times the root mean square of a text's features

    def train(self, training: Training) -> Classifier:
        return training.finetuned()

    @torch.no_grad()
    def predict(self, model: Classifier, texts: Sequence[Fields], rng: np.random.Generator) -> np.ndarray:
        features = model.features(texts)
        draws = torch.from_numpy(rng.standard_normal(features.shape, np.float32))
        noisy = features + self.noise * features.square().mean(1, keepdim=True).sqrt() * draws
        return model.head(noisy.to(model.device)).cpu().numpy()
