"""What a model is made of, and which of its parameters a result depends on."""

from collections.abc import Iterable

from torch import Tensor, nn


class Structure:
    """Tells quickly whether a module has been replaced, added, hooked or given another `forward`.

    A parametrized layer counts as unchanged, since it still computes with its `weight`.
    """

    def __init__(self, root: nn.Module) -> None:
        self._root, self._modules = root, list(root.modules())
        self._blocks = [module for module in self._modules if any(module.children())]
        self._seen = self._look()

    def describes(self, root: nn.Module) -> bool:
        return root is self._root and self._look() == self._seen

    def _look(self) -> list[object]:
        # Torch has no public way to list hooks.
        hooks = [
            (*each._forward_hooks, *each._forward_pre_hooks, *each._backward_hooks, *each._backward_pre_hooks)
            + ("forward" in vars(each),)
            for each in self._modules
        ]
        return [hooks, [(type(block), *block._modules.values()) for block in self._blocks]]


def parameters_behind(outputs: Iterable[Tensor]) -> set[Tensor]:
    """Those that a backward pass would give a gradient, found without making one."""
    waiting = [output.grad_fn for output in outputs if output.grad_fn]
    seen = set(waiting)
    while waiting:
        for node, _ in waiting.pop().next_functions:
            if node and node not in seen:
                seen.add(node)
                waiting.append(node)
    return {node.variable for node in seen if hasattr(node, "variable")}
