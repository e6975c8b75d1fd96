"""TextAttack's goal, model and constraints, answered by our target. Importing this imports TextAttack."""

from typing import Any

import numpy as np
import torch

from bench import Fields, Scored, Target, as_fields, blocking

from ._textattack_parts import import_textattack

textattack = import_textattack()
Status = textattack.goal_function_results.GoalFunctionResultStatus


def fields_of(attacked_text: Any) -> Fields:
    return as_fields(attacked_text.tokenizer_input)


class TargetModel(textattack.models.wrappers.ModelWrapper):  # type: ignore[name-defined]
    """Holds the example in progress. Without one it is a stand-in, on which a recipe can be tried out."""

    model = None
    max_length = 512
    target: Target | None = None

    def __call__(self, texts: list[Any]) -> torch.Tensor:
        return torch.tensor([[0.9, 0.1]] * len(texts))

    def get_grad(self, text: Any) -> dict[str, Any]:
        if self.target is None:
            return {"gradient": np.ones((len(self._tokenize([text])[0]), 1))}
        model = self.target.model
        batch = model.encode([as_fields(text)], [self.target.label])
        words = model.embed(batch).requires_grad_()
        logits = model(batch, words).logits
        scale = self.target.logit_scale if self.target.protocol.score == "margin" else 1
        loss = torch.nn.functional.softplus(
            self.target.margins(logits / scale, batch.labels, soft=True)
        ).sum()
        (gradient,) = torch.autograd.grad(loss, words)
        return {"ids": batch.ids, "gradient": gradient[0].cpu().numpy()}

    def _tokenize(self, texts: list[Any]) -> list[list[str]]:
        if self.target is None:
            return [text.split() for text in texts]
        tokenizer = self.target.model.tokenizer
        rows = tokenizer.encode([as_fields(text) for text in texts])
        return [tokenizer.hf.convert_ids_to_tokens(list(row.ids)) for row in rows]


class TargetGoal(textattack.goal_functions.UntargetedClassification):  # type: ignore[name-defined]
    """Counts queries and scores them as the protocol says."""

    def init_attack_example(self, attacked_text: Any, ground_truth_output: int) -> tuple[Any, bool]:
        self.initial_attacked_text, self.ground_truth_output = attacked_text, ground_truth_output
        self.num_queries, self.query_budget = 1, self.model.target.budget
        return self._result(attacked_text, self.model.target.clean._replace(flipped=False)), False

    def get_results(self, attacked_text_list: list[Any], check_skip: bool = False) -> tuple[list[Any], bool]:
        target = self.model.target
        scored = (
            blocking(target.query([fields_of(text) for text in attacked_text_list]))
            if target.queries_left
            else []
        )
        flips = [at for at, each in enumerate(scored) if each.flipped]
        for at, is_fair in zip(
            flips, blocking(target.allowed([scored[at].text for at in flips])), strict=True
        ):
            if not is_fair and target.protocol.meaning_gate:  # the search must not stop or build here
                scored[at] = scored[at]._replace(flipped=False, score=-np.inf)
        self.num_queries = target.queries
        return list(map(self._result, attacked_text_list, scored)), not target.queries_left

    def _result(self, attacked_text: Any, scored: Scored[Any]) -> Any:
        target, score = self.model.target, scored.score
        if target.protocol.score == "margin":  # its population searches expect a score between 0 and 1
            score = 0.5 + np.arctan(score / target.logit_scale) / np.pi
        status = Status.SUCCEEDED if scored.flipped else Status.SEARCHING
        probabilities = torch.from_numpy(scored.logits).softmax(0)
        return textattack.goal_function_results.ClassificationGoalFunctionResult(
            attacked_text,
            probabilities,
            int(scored.logits.argmax()),
            status,
            score,
            self.num_queries,
            target.label,
        )


class WithinLimits(textattack.constraints.Constraint):  # type: ignore[name-defined]
    def __init__(self, model: TargetModel) -> None:
        super().__init__(compare_against_original=True)
        self.holder = model

    def call_many(self, transformed_texts: list[Any], reference_text: Any) -> list[Any]:
        assert self.holder.target is not None
        allowed = blocking(self.holder.target.allowed(list(map(fields_of, transformed_texts)), gate=False))
        return [text for text, fine in zip(transformed_texts, allowed, strict=True) if fine]

    def _check_constraint(self, transformed_text: Any, reference_text: Any) -> bool:
        return bool(self.call_many([transformed_text], reference_text))


class EditableWords(textattack.constraints.PreTransformationConstraint):  # type: ignore[name-defined]
    def __init__(self, model: TargetModel, stop_words: set[str]) -> None:
        self.holder, self.stop_words = model, stop_words

    def _get_modifiable_indices(self, current_text: Any) -> set[int]:
        assert self.holder.target is not None
        target, index = self.holder.target, 0
        found: set[int] = set()
        for field, words in enumerate(current_text.words_per_input):
            own = [at for at, span in enumerate(target.text.spans) if span.field == field]
            seen = [at - own[0] for at in target.positions if target.text.spans[at].field == field]
            if seen:  # truncation cuts words from one end
                found.update(range(index + seen[0], index + len(words) - (len(own) - 1 - seen[-1])))
            index += len(words)
        if target.protocol.threat_models:
            found -= {at for at in found if current_text.words[at].lower() in self.stop_words}
        return found


def harnessed(attack: Any, model: TargetModel) -> Any:
    """The same search, transformation and constraints, with our goal and the protocol's limits."""
    own = attack.pre_transformation_constraints
    constraints = [
        *own,
        EditableWords(model, {word for each in own for word in getattr(each, "stopwords", ())}),
        *attack.constraints,
        WithinLimits(model),
    ]
    return textattack.Attack(TargetGoal(model), constraints, attack.transformation, attack.search_method)
