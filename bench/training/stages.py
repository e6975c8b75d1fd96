"""The stages of a defense's training."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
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
from ..text import Text
from ..threat.limits import ThreatLimits
from .checkpoint import save_weights, weights_file
from .loop import MAIN_STAGE, Loop
from .settings import LAST, TrainingSettings

type Step = Callable[[Classifier, Batch], None]


class Variants(NamedTuple):
    text: Text
    replacements: dict[int, list[str]]  # by the index of a word, all that it may become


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
    share_robust: Callable[[Classifier, Sequence[Example]], float] | None = None  # under `keep_epoch`
    limits: dict[str, Callable[[Fields], ThreatLimits]] = field(default_factory=dict)  # by threat model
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

    def variants(self, text: Fields, threat: str) -> Variants:
        """What a threat model from `training_threats` lets a text become, less the withheld edits."""
        if threat not in self.limits:
            raise BenchError(f"{self.defense.name} asks for {threat!r}, so training_threats() must name it")
        limits = self.limits[threat](text)
        return Variants(limits.text, limits.replacements)

    def fit(
        self, model: Classifier, examples: Sequence[Example] | None = None, step: Step | None = None
    ) -> Classifier:
        """The main stage, with the defense's own `step` unless another is given."""
        is_replayable = step is None and self.defense.can_replay()
        chosen = self.examples if examples is None else examples
        return self._run(self.loop, MAIN_STAGE, model, step or self.defense.step, chosen, is_replayable)

    def fit_stage(self, name: str, model: Classifier, step: Step, **settings: Any) -> Classifier:
        """Another stage, with its own step and any training settings changed."""
        from ..registry.validation import validated  # here, since the trainer runs without pydantic

        usual = self.loop.settings
        own = validated(TrainingSettings, vars(usual) | settings, f"stage {name!r}")
        if own.choosing_attack not in (None, usual.choosing_attack):
            raise BenchError(
                f'the keep_epoch of a stage is "clean", "last" or the grid\'s, not {own.keep_epoch!r}'
            )
        return self._run(replace(self.loop, settings=own), name, model, step, self.examples[: own.rows])

    def keep_epochs_of(self, model: Classifier) -> None:
        """Gives their final names to the epochs of the last full-length stage of `model`, or else of any."""
        if not (self._fits and self.loop.settings.score_epochs):
            return
        wanted = self.loop.settings.epochs

        def length(stage: int) -> int:
            return len(self.loop.stages[stage - 1].losses)

        *_, stage = max((owner() is model, length(each) == wanted, each) for owner, each in self._fits)
        for epoch in range(1, min(wanted, length(stage)) + 1):
            with store.atomic(self.loop.folder / weights_file(epoch)) as scratch:
                shutil.copyfile(self._epoch_file(stage, epoch), scratch)

    def _run(
        self,
        loop: Loop,
        name: str,
        model: Classifier,
        step: Step,
        examples: Sequence[Example],
        is_replayable: bool = False,
    ) -> Classifier:
        settings, number = loop.settings, len(loop.stages) + 1
        self._fits.append((ref(model), number))

        def rate_epoch(epoch: int) -> float | None:
            if self.loop.settings.score_epochs:
                loop.on_write(save_weights(model, self._epoch_file(number, epoch)))
            stage, rating = loop.stages[-1], self._share_right(model, name)
            stage.dev_accuracy.append(round(100 * rating, 2))
            if settings.choosing_attack and self.share_robust:
                robust = self.share_robust(model.check(), self.dev[: settings.attacked_dev])
                stage.attacked_dev_accuracy.append(round(100 * robust, 2))
                rating = robust + rating / (2 * len(self.dev))  # clean accuracy only settles a tie
            return None if settings.keep_epoch == LAST else rating

        return loop.run(model, step, examples, name, rate_epoch, is_replayable)

    def _share_right(self, model: Classifier, stage: str) -> float:
        rng = seeds.generator(self.loop.seed, "dev")
        # An extra stage may train a model, such as a teacher, that lacks what the defense's `predict` reads.
        owner = type(self.defense) if stage == MAIN_STAGE else Defense

        def predict(texts: Sequence[Fields]) -> np.ndarray:
            with torch.no_grad():
                return torch.as_tensor(owner.predict(self.defense, model, texts, rng)).cpu().numpy()

        kept, logits = score_what_can_be(predict, [example.fields for example in self.dev])
        return float(np.sum(logits.argmax(1) == [self.dev[at].label for at in kept])) / len(self.dev)

    def _epoch_file(self, stage: int, epoch: int) -> Path:
        return self.loop.folder / f"resume-{stage}-{weights_file(epoch)}"
