from typing import ClassVar

from bench import Classifier, Defense, Training, register_defense, setting


@register_defense(
    "augmentation", title="Augmentation", paper="Li et al. 2021, Searching for an Effective Defender"
)
class Augmentation(Defense):
    """Attacks the fine-tuned model once on training texts, then retrains with the successes added.

    This is TextDefender's one-shot form (Li et al. 2021), but it keeps only the successes and attacks
    at most `rows` texts.
    """

    starts_from_finetune: ClassVar[bool] = True

    attack: str = "textfooler"
    rows: int = setting(10_000, ge=1)

    def training_attack(self) -> str:
        return self.attack

    def train(self, training: Training) -> Classifier:
        successes = training.attack(training.finetuned(), training.examples[: self.rows])
        return training.fit(training.new_model(), training.examples + successes)
