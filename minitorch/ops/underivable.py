"""Two answers for an op without a useful derivative: a gradient of zero, or an error in backward.

`floor` is flat between its steps, so zero is right for it. `unique` has no formula at all. If its result had
no history, `(x.unique().sum() + x.sum()).backward()` would pass over the first term without a word. Raising
at once would refuse the many calls that nobody differentiates. So only backward raises, as it does at
PyTorch's node `NotImplemented`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from minitorch.core.dtypes import bool_
from minitorch.core.state import state
from minitorch.tape import history
from minitorch.tape.node import Grads, Node

if TYPE_CHECKING:
    from minitorch._tensor import Tensor


def no_gradient(grad: Tensor) -> Tensor:
    """The derivative of an op that overwrites its input, or whose graph is flat almost everywhere."""
    return grad.new_zeros(grad.shape)


def flat_in(input: Tensor, grad: Tensor) -> Tensor:
    """`grad` with the same values, but recorded as depending on `input` with a slope of zero.

    Leaky ReLU's gradient depends on `input` only through the mask `input > 0`, which has no history. Its
    second derivative would then be an error ("does not require grad"), where it should be zero.
    """
    if not (state.grad_enabled and input.requires_grad):
        return grad
    return grad.where(input.new_ones((), dtype=bool_), input)  # it never picks `input`


class NoDerivative(Node):
    """The node that refuses to run."""

    def __init__(self, source: Tensor, op: str) -> None:
        super().__init__([history.gradient_edge(source)])
        self.op = op

    def _backward(self, grads: Grads, needs: Sequence[bool]) -> Grads:
        if grads[0] is None:
            return [None]
        raise NotImplementedError(
            f"the derivative for '{self.op}' is not implemented; detach() its input if no gradient is meant"
        )


def underivable(result: Tensor, source: Tensor, op: str) -> Tensor:
    """Note that `op` made this result, which has no history yet, from `source`."""
    if state.grad_enabled and not state.inference and source.requires_grad:
        history.set_history(result, NoDerivative(source, op))
    return result
