"""Measurements that show when a victim hides its scores or gradients from attacks."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from torch.nn import functional as F

from .. import seeds
from ..example import Example
from ..models.classifier import Classifier
from ..records.shards import Audit
from ..scoring import score_what_can_be
from ..text import Text
from ..threat.goal import Goal
from ..victims.victim import Victim

SATURATED_BELOW = 1e-6
VANISHING_BELOW = 1e-7
PROBED_WORDS = 8  # the first of each text, which no model truncates


def audit(victim: Victim, goal: Goal, examples: Sequence[Example]) -> Audit:
    is_random = victim.is_random
    seeds.seed_globals("audit")
    rng = seeds.generator("audit")
    score = partial(victim.logits, rng=rng)
    kept, logits = score_what_can_be(score, [example.fields for example in examples])
    examples = [examples[index] for index in kept]
    labels = np.array([example.label for example in examples])
    texts = [Text(example.fields) for example in examples]
    probed = [(row, word) for row, text in enumerate(texts) for word in range(len(text.words))[:PROBED_WORDS]]
    tied = 0.0
    if probed:
        kept, scores = score_what_can_be(score, [texts[row].without(word) for row, word in probed])
        rows = [probed[index][0] for index in kept]
        tied = float(np.mean(goal.nearness(scores, labels[rows]) == goal.nearness(logits, labels)[rows]))
    saturated = float(np.mean(Goal("probability").nearness(logits, logits.argmax(1)) < SATURATED_BELOW))
    vanishing = _vanishing_share(victim.model, examples) if victim.model else None
    return Audit(is_random, saturated, tied, vanishing)


def _vanishing_share(model: Classifier, examples: Sequence[Example]) -> float:
    rows = model.tokenizer.encode([example.fields for example in examples])
    items = [(row, example.label) for row, example in zip(rows, examples, strict=True)]
    slopes = model.word_gradients(items, partial(F.cross_entropy, reduction="none"))
    return float(np.mean([np.linalg.norm(each) < VANISHING_BELOW for each in slopes]))
