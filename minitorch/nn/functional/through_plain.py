"""Higher derivatives of a fused op.

A fused backward kernel is opaque to autograd, so its result cannot be differentiated again. When a graph of
the gradient is wanted, the op's plain definition is run once more, and autograd differentiates that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import minitorch
from minitorch import Tensor
from minitorch.core.state import using


def gradients_through_plain(
    plain: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor],
    grads: Sequence[Tensor | None],
    needs: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    """The gradients of `plain(*inputs)` for the inputs that need one, with a graph of their own."""
    # Fresh aliases keep the inputs apart, even if they are one tensor or were computed from each other.
    inputs = [input.view_as(input) for input in inputs]
    with using(autocast={}):
        outputs = plain(*inputs)
    used = [(output, grad) for output, grad in zip(outputs, grads) if grad is not None]
    wanted = [input for input, needed in zip(inputs, needs) if needed]
    outputs, upstream = zip(*used)
    found = iter(minitorch.autograd.grad(outputs, wanted, upstream, create_graph=True, allow_unused=True))
    return tuple(next(found) if needed else None for needed in needs)
