from typing import ClassVar

from bench import Defense, register_defense


@register_defense("finetune", title="Fine-tuning")
class FineTune(Defense):
    """Plain fine-tuning with cross-entropy: the undefended baseline."""

    is_replayable: ClassVar[bool] = True
