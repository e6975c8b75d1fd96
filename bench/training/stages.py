"""The stages of a defense's training."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from weakref import ref

import numpy as np
import torch

from .. import seeds, store
from ..errors import BenchError
from ..example import Example, Fields
from ..models.classifier import Classifier
from ..models.tokens import Batch
from ..plugins.defense import Defense
from ..scoring import score_what_can_be
from .checkpoint import save_weights, weights_file
from .loop import MAIN_STAGE, Loop


@dataclass
class Training:
    """What `Defense.train` works with."""

    defense: Defense
    examples: list[Example]
    dev: list[Example]
    loop: Loop
    load_base: Callable[[], Classifier]
    load_finetuned: Callable[[], Classifier] | None = None
    run_attack: Callable[[Classifier, Sequence[Example]], list[Example]] | None = None
    added_by_attack: int = 0
    _fits: list[tuple[ref[Classifier], int]] = field(default_factory=list)  # each model, and its stage

    def new_model(self) -> Classifier:
        """The pretrained weights, a new head, and what `build` adds."""
        seeds.seed_globals(self.loop.seed, "initialise")
        model = self.load_base()
        self.defense.build(model)
        return model.to(model.device).eval().check()

    def finetuned(self) -> Classifier:
        """A copy of this dataset's and seed's `finetune` model. `build` has not been called on it."""
        if self.load_finetuned is None:
            raise BenchError(
                f"{self.defense.name} calls finetuned(), so it must set starts_from_finetune = True"
            )
        model = self.load_finetuned()
        seeds.seed_globals(self.loop.seed, "initialise")
        return model.to(model.device).eval()

    def attack(self, model: Classifier, examples: Sequence[Example]) -> list[Example]:
        """The texts with which `training_attack` fools `model` under the run's protocol, with true labels."""
        if self.run_attack is None:
            raise BenchError(f"{self.defense.name} calls attack(), so training_attack() must name one")
        successes = self.run_attack(model.check(), examples)
        self.added_by_attack += len(successes)
        return successes

    def fit(self, model: Classifier, examples: Sequence[Example] | None = None) -> Classifier:
        """The main stage: trains with the defense's `step` and keeps the epoch that is best on dev."""
        number = len(self.loop.stages) + 1
        self._fits.append((ref(model), number))

        def rate_epoch(epoch: int) -> float:
            if self.loop.settings.score_epochs:
                self.loop.on_write(save_weights(model, self._epoch_file(number, epoch)))
            rng = seeds.generator(self.loop.seed, "dev")

            def predict(texts: Sequence[Fields]) -> np.ndarray:
                with torch.no_grad():
                    return torch.as_tensor(self.defense.predict(model, texts, rng)).cpu().numpy()

            kept, logits = score_what_can_be(predict, [example.fields for example in self.dev])
            return float(np.sum(logits.argmax(1) == [self.dev[at].label for at in kept])) / len(self.dev)

        chosen = self.examples if examples is None else examples
        return self.loop.run(
            model, self.defense.step, chosen, MAIN_STAGE, rate_epoch, self.defense.can_replay()
        )

    def keep_epochs_of(self, model: Classifier) -> None:
        """Gives their final names to the epochs of the last `fit` of `model`, or else of the last of all."""
        numbers = [number for owner, number in self._fits if owner() is model]
        numbers = numbers or [number for _, number in self._fits]
        if numbers and self.loop.settings.score_epochs:
            for epoch in range(1, self.loop.settings.epochs + 1):
                with store.atomic(self.loop.folder / weights_file(epoch)) as scratch:
                    shutil.copyfile(self._epoch_file(numbers[-1], epoch), scratch)

    def _epoch_file(self, stage: int, epoch: int) -> Path:
        return self.loop.folder / f"resume-{stage}-{weights_file(epoch)}"

    def fit_stage(
        self, name: str, model: Classifier, step: Callable[[Classifier, Batch], None], **settings: Any
    ) -> Classifier:
        """Another stage, with its own step and any training settings changed. It keeps its last epoch."""
        loop = replace(self.loop, settings=replace(self.loop.settings, **settings))
        return loop.run(model, step, self.examples, name)
