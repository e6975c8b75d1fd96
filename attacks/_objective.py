"""GBDA's three losses, and the optimisation of many examples' distributions at once."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from bench import Attack, Batch, Network, Target, setting

from ._distribution import Distribution
from ._splice import spellings

# Under the margin score, logits are scaled to this typical gap, about that of a fine-tuned BERT.
TYPICAL_MARGIN = 8.0
# The meaning gate cannot tell a garbled text from a fair one, so beside it the other two losses must lead.
MARGIN_WEIGHT_BESIDE_GATE = 0.2
# Every token of a pass carries several rows as long as the vocabulary.
TOKENS_PER_PASS = {"cpu": 512, "cuda": 8192}
BANNED = -1e4


class Optimisation(Attack):
    """The settings of the descent."""

    steps: int = setting(100, ge=1)
    soft_samples: int = setting(10, ge=1)
    hard_samples: int = setting(100, ge=1)
    learning_rate: float = setting(0.3, gt=0)
    initial_logit: float = setting(15.0, gt=0)
    margin: float = setting(5.0, ge=0)
    similarity_weight: float = setting(50.0, ge=0)
    fluency_weight: float = setting(1.0, ge=0)
    top_tokens: int | None = setting(None, ge=2)  # offer each position only its likeliest tokens


class Objective:
    def __init__(self, attack: Optimisation, target: Target) -> None:
        resources = target.resources
        self.attack, self.model, self.lm, self.encoder = attack, target.model, resources.lm, resources.encoder
        if self.encoder.tokenizer.vocabulary != self.lm.tokenizer.vocabulary:
            self.encoder = self.lm.base_encoder
        self.precision, self.device = resources.precision.training, self.model.device
        self.scale = TYPICAL_MARGIN / target.logit_scale if target.protocol.score == "margin" else 1.0
        self.margins = target.margins
        self.margin_weight = MARGIN_WEIGHT_BESIDE_GATE if target.protocol.meaning_gate else 1.0
        self.tokens_per_pass = TOKENS_PER_PASS[self.device.type]
        size = min(len(network.word_table) for network in self.networks)
        # One table for all the models, so that a soft sample is mixed in a single product.
        tables = [network.word_table for network in self.networks]
        if (output_table := self.lm.output_table()) is not self.lm.word_table:
            tables.append(output_table)
        self.widths = [table.shape[1] for table in tables]
        self.table = torch.cat([table[:size] for table in tables], dim=1).to(getattr(torch, self.precision))
        self.spellings = spellings(self.model.tokenizer.hf, size)
        self.banned = torch.tensor([not spelling for spelling in self.spellings], device=self.device)
        self.unit_words = F.normalize(self.encoder.word_table[:size], dim=1) if attack.top_tokens else None
        rows = self.model.tokenizer.encode(self.lm.corpus)
        documents = np.bincount([token for row in rows for token in set(row.ids)], minlength=size)
        self.idf = torch.tensor(
            np.log((len(rows) + 1) / (documents + 1)), dtype=torch.float32, device=self.device
        )

    @property
    def networks(self) -> tuple[Network, ...]:
        return self.model, self.lm, self.encoder

    @torch.no_grad()
    def start(self, target: Target, free: list[int], content: list[bool]) -> Distribution:
        batch = self.model.encode([target.text.fields])
        ids, positions = batch.ids[0], torch.tensor(free, device=self.device)
        if self.attack.top_tokens:
            support = self.likeliest_tokens(batch, positions)
            logits = torch.zeros(support.shape, device=self.device)
            logits[:, 0] = self.attack.initial_logit
        else:
            support = None
            logits = (BANNED * self.banned.float()).repeat(len(free), 1)
            logits.scatter_(1, ids[positions, None], self.attack.initial_logit)
        is_content = torch.tensor(content, device=self.device)
        return Distribution(
            ids=ids,
            segments=batch.segments[0],
            label=target.label,
            free=positions,
            support=support,
            logits=logits.requires_grad_(),
            reference=F.normalize(self.encoder.states(batch)[0], dim=-1),
            weights=self.idf[ids] * is_content / self.idf[ids].sum().clamp_min(1e-6),
            content=is_content.nonzero()[:, 0],
            generator=torch.Generator(self.device).manual_seed(int(target.rng.integers(2**31))),
            optimizer=torch.optim.Adam([logits], self.attack.learning_rate, fused=True),
        )

    def likeliest_tokens(self, batch: Batch, positions: Tensor) -> Tensor:
        """At each position its own token, then half by nearness to it and half by the language model."""
        assert self.unit_words is not None and self.attack.top_tokens
        own = batch.ids[0, positions, None]
        taken = self.banned.repeat(len(own), 1).scatter_(1, own, True)
        count = min(self.attack.top_tokens - 1, int((~self.banned).sum()) - 1)
        nearest = (
            (self.unit_words[own[:, 0]] @ self.unit_words.T).masked_fill(taken, -2).topk(count // 2).indices
        )
        fluent = F.pad(self.lm(batch), (0, 0, 1, 0))[positions, : len(self.banned)]
        fluent = fluent.masked_fill(taken.scatter_(1, nearest, True), -math.inf)
        return torch.cat([own, nearest, fluent.topk(count - count // 2).indices], dim=1)

    def step(self, distributions: list[Distribution]) -> list[None]:
        """One Adam step for each. Out of memory, it starts again with smaller passes."""
        while True:
            for distribution in distributions:
                distribution.optimizer.zero_grad()
            try:
                for group in self.passes(distributions):
                    self.losses(group).sum().div(self.attack.soft_samples).backward()
                break
            except torch.OutOfMemoryError:
                if self.tokens_per_pass <= 1:
                    raise
                self.tokens_per_pass //= 2
        for distribution in distributions:
            distribution.optimizer.step()
        return [None] * len(distributions)

    def passes(self, distributions: list[Distribution]) -> Iterator[list[tuple[Distribution, Tensor]]]:
        """Soft samples, in groups of similar length that stay within the tokens of one pass."""
        group: list[tuple[Distribution, Tensor]] = []
        room = 0
        for distribution in sorted(distributions, key=lambda each: -len(each.ids)):
            left = self.attack.soft_samples
            while left:
                room = room or max(1, self.tokens_per_pass // len(distribution.ids))
                count = min(left, room)
                group.append((distribution, distribution.noisy_logits(count).softmax(-1)))
                left, room = left - count, room - count
                if not room:
                    yield group
                    group = []
        if group:
            yield group

    def losses(self, group: Sequence[tuple[Distribution, Tensor]]) -> Tensor:
        """The objective of each soft sample."""
        samples = [distribution for distribution, soft in group for _ in soft]
        batch = Batch(
            pad_sequence([each.ids for each in samples], True, self.model.tokenizer.pad_id),
            pad_sequence([each.segments for each in samples], True),
            np.array([len(each.ids) for each in samples]),
        )
        labels = torch.tensor([each.label for each in samples], device=self.device)
        parts = [distribution.embedded(soft, self.table) for distribution, soft in group]
        mixed = torch.cat([F.pad(part, (0, 0, 0, batch.ids.shape[1] - part.shape[1])) for part in parts])
        for_model, for_lm, for_encoder, *untied = mixed.split(self.widths, dim=-1)
        with ExitStack() as stack:
            for network in self.networks:
                stack.enter_context(network.computing_in(self.precision))
            logits = self.model(batch, for_model).logits
            states = F.normalize(self.encoder.states(batch, for_encoder), dim=-1)
            fluency = self.lm.soft_cross_entropy(batch, for_lm, untied[0] if untied else for_lm)
        lead = -self.scale * self.margins(logits, labels)
        by_example = zip(group, states.split([len(soft) for _, soft in group]), strict=True)
        similarity = torch.cat([each.similarity(own[:, : len(each.ids)]) for (each, _), own in by_example])
        attack = self.attack
        return (
            self.margin_weight * F.relu(lead + attack.margin)
            + attack.fluency_weight * fluency
            - attack.similarity_weight * similarity
        )
