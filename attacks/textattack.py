import pydoc
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from bench import Attack, BenchError, Fields, Target, blocking, register_attack, seed_globals, unknown_name

from ._textattack_parts import build_with, import_textattack, without_downloads

TRIAL_TEXT, TRIAL_SYNONYMS, TRIAL_QUERIES = "Anna saw a good film", {"good": ["fine"], "fine": ["good"]}, 20
SUBSTITUTES = {
    "synonyms": "the grid's synonyms stand in for its word vectors and their distance limit",
    "encoder": "the grid's encoder stands in for its sentence encoder",
    "tagger": "the grid's tagger stands in for its own",
}


@register_attack(
    "textattack",
    title="TextAttack",
    paper="Morris et al. 2020, TextAttack: A Framework for Adversarial Attacks, Data Augmentation, "
    "and Adversarial Training in NLP",
)
class TextAttackRecipe(Attack):
    """Runs a TextAttack recipe, named as in `textattack:deepwordbug`, on our victim and under our referee.

    For your own `textattack.Attack`, register a subclass that overrides `build`.
    """

    cost: ClassVar[float] = 10.0

    variant: str = ""
    options: dict[str, Any] = field(default_factory=dict)  # passed to the recipe's `build`

    def build(self, model_wrapper: Any) -> Any:
        """An untargeted `textattack.Attack` on this model."""
        recipes = import_textattack().attack_args.ATTACK_RECIPE_NAMES
        if self.variant not in recipes:
            raise unknown_name("TextAttack recipe", self.variant, recipes)
        recipe: Any = pydoc.locate(recipes[self.variant])
        return recipe.build(model_wrapper, **self.options)

    def prepare(self) -> tuple[Collection[str], list[str]]:
        """Tries the recipe on stand-ins, since many load what they need only when they first use it."""
        textattack = import_textattack()
        from ._textattack_harness import TargetModel

        try:
            attack, used = build_with(
                lambda: self.build(TargetModel()),
                lambda: TRIAL_SYNONYMS,
                tuple,
                lambda texts: np.ones((len(texts), 2)),
                lambda words, index: "NOUN",
            )
            if not isinstance(attack.goal_function, textattack.goal_functions.UntargetedClassification):
                raise BenchError("it is not an untargeted attack on a classifier")
            attack.goal_function.query_budget = TRIAL_QUERIES
            with without_downloads():
                attack.attack(TRIAL_TEXT, 0)
        except Exception as error:
            cause = " ".join(str(error).replace("*", "").split())[:400]
            raise BenchError(
                f"{':'.join(filter(None, [self.name, self.variant]))} cannot run: {cause}"
            ) from error
        return [kind for kind in used if kind != "encoder"], [
            SUBSTITUTES[kind] for kind in used if kind in SUBSTITUTES
        ]

    async def run(self, target: Target) -> Fields | None:
        from ._textattack_harness import fields_of

        if not (target.positions and target.queries_left):
            return None
        attack = target.shared(self, lambda: self._harnessed(target))
        attack.goal_function.model.target = target
        seed_globals(int(target.rng.integers(2**31)))
        columns = OrderedDict(zip(target.columns, target.text.fields, strict=True))
        return fields_of(attack.attack(columns, target.label).perturbed_result.attacked_text)

    def _harnessed(self, first: Target) -> Any:
        from ._textattack_harness import TargetModel, harnessed

        model: Any = TargetModel()
        resources = first.resources
        attack, _ = build_with(
            lambda: self.build(model),
            lambda: resources.synonyms,
            lambda: resources.stop_words,
            lambda texts: blocking(model.target.vectors(texts)),
            lambda words, index: resources.tagger.tag(words, index),
        )
        return harnessed(attack, model)
