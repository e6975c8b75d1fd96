"""Measurements that show when a victim hides its scores or gradients from attacks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from .. import seeds
from ..example import Example
from ..models.classifier import Classifier
from ..protocols import Protocol
from ..scoring import score_what_can_be
from ..text import Text
from .victim import Victim, search_scores

SATURATED_BELOW = 1e-6
VANISHING_BELOW = 1e-7
PROBED_WORDS = 8  # the first of each text, which no model truncates
GRADIENT_BATCH = 8


def audit(victim: Victim, protocol: Protocol, examples: Sequence[Example]) -> dict[str, Any]:
    is_random = victim.is_random
    seeds.seed_globals("audit")
    rng = seeds.generator("audit")
    score = partial(victim.logits, rng=rng)
    kept, logits = score_what_can_be(score, [example.fields for example in examples])
    examples = [examples[index] for index in kept]
    labels = np.array([example.label for example in examples])
    texts = [Text(example.fields) for example in examples]
    probes = [
        (row, text.without(word))
        for row, text in enumerate(texts)
        for word in range(len(text.words))[:PROBED_WORDS]
    ]
    tied = 0.0
    if probes:
        kept, scores = score_what_can_be(score, [probe for _, probe in probes])
        rows = [probes[index][0] for index in kept]
        probed = search_scores(scores, labels[rows], protocol.score)
        tied = float(np.mean(probed == search_scores(logits, labels, protocol.score)[rows]))
    return {
        "random": is_random,
        "saturated_share": float(
            np.mean(search_scores(logits, logits.argmax(1), "probability") < SATURATED_BELOW)
        ),
        "tied_share": tied,
        "vanishing_share": _vanishing_share(victim.model, examples) if victim.model else None,
    }


def _vanishing_share(model: Classifier, examples: Sequence[Example]) -> float:
    norms = []
    for start in range(0, len(examples), GRADIENT_BATCH):
        chosen = examples[start : start + GRADIENT_BATCH]
        batch = model.encode([example.fields for example in chosen], [example.label for example in chosen])
        words = model.embed(batch).detach().requires_grad_()
        loss = F.cross_entropy(model(batch, words).logits, batch.labels, reduction="sum")
        gradient = torch.autograd.grad(loss, words)[0] if loss.requires_grad else torch.zeros_like(words)
        norms += gradient.flatten(1).norm(dim=1).tolist()
    return float(np.mean(np.array(norms) < VANISHING_BELOW))
