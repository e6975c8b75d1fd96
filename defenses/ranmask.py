from collections.abc import Sequence
from typing import Literal

import numpy as np
from torch import Tensor

from bench import Batch, Classifier, Defense, Fields, register_defense, setting

KEPT_WORDS = 2
TEXTS_AT_ONCE = 64


@register_defense(
    "ranmask",
    title="RanMASK",
    paper="Zeng et al. 2023, Certified Robustness to Text Adversarial Attacks by Randomized [MASK]",
)
class RanMASK(Defense):
    """Trains on randomly masked texts, and predicts from an ensemble of maskings (Zeng et al. 2023).

    Both texts of a pair are masked, since attacks may edit either. No certificate is computed. The rate
    is the authors' for SST-2; they use 0.7 and more on long texts.
    """

    rate: float = setting(0.3, ge=0, lt=1)
    copies: int = setting(100, ge=1)
    ensemble: Literal["votes", "logits"] = "votes"

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        rng = np.random.default_rng(np.random.randint(2**31))  # the loop seeds numpy for each epoch
        return super().loss(model, model.encode(self.masked(model, batch.texts, rng), batch.labels))

    def predict(self, model: Classifier, texts: Sequence[Fields], rng: np.random.Generator) -> np.ndarray:
        starts = range(0, len(texts), TEXTS_AT_ONCE)
        return np.concatenate([self.combined(model, texts[at : at + TEXTS_AT_ONCE], rng) for at in starts])

    def combined(self, model: Classifier, texts: Sequence[Fields], rng: np.random.Generator) -> np.ndarray:
        copies = self.masked(model, [text for text in texts for _ in range(self.copies)], rng)
        logits = model.logits(copies).reshape(len(texts), self.copies, -1)
        if self.ensemble == "logits":
            return (logits / np.linalg.norm(logits, axis=-1, keepdims=True)).mean(1)
        votes = np.eye(logits.shape[-1])[logits.argmax(-1)].mean(1)
        return np.log(votes + 1e-6)

    def masked(self, model: Classifier, texts: Sequence[Fields], rng: np.random.Generator) -> list[Fields]:
        token = model.tokenizer.hf.mask_token or model.tokenizer.hf.unk_token

        def mask(text: str) -> str:
            words = text.split()
            count = max(0, min(round(self.rate * len(words)), len(words) - KEPT_WORDS))
            for index in rng.permutation(len(words))[:count]:
                words[index] = token
            return " ".join(words)

        return [tuple(map(mask, fields)) for fields in texts]
