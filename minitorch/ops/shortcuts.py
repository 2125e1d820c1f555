"""A shortcut past the dispatcher for the commonest elementwise ops: a tuned twin of the road itself.

For small tensors, most of an op's time goes on the way to its kernel. In the commonest case, contiguous CPU
tensors of one shape and float dtype, there is nothing to decide on that way. Any mode closes the shortcut,
and so does `use_plain_kernels()`. PyTorch needs none, since its dispatcher is C++.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from minitorch.core.backend import QUIET, Array
from minitorch.core.devices import CPU
from minitorch.core.dtypes import float32, float64
from minitorch.core.promotion import Operand
from minitorch.core.state import settings, state
from minitorch.core.storage import UntypedStorage
from minitorch.core.tensor_base import TensorBase, new_tensor
from minitorch.dispatch import F
from minitorch.ops.operators import operator
from minitorch.tape.history import set_history

if TYPE_CHECKING:
    from minitorch._tensor import Tensor


def shortcut(function: Callable[..., Array]) -> Callable[[F], F]:
    """Decorate a primitive of one or two operands, whose kernel comes down to `function` on their arrays."""

    def decorate(op: Any) -> Any:
        op.array_function = function
        return functools.wraps(op)(_trying_shortcut(op, long_way=op))

    return decorate


def quick_operator(op: Any) -> Callable[[Tensor, Operand], Tensor]:
    """`operator(op)` for an op with a shortcut, which it tries before anything else."""
    return _trying_shortcut(op, long_way=operator(op.__wrapped__))


def _trying_shortcut(op: Any, long_way: Callable[..., Tensor]) -> Callable[..., Tensor]:
    function, arity, record = op.array_function, op.primitive.arity, op.primitive.derivatives.record
    holding = UntypedStorage._holding

    def call(*args: Any, **kwargs: Any) -> Tensor:
        if not (
            len(args) == arity
            and not kwargs
            and isinstance(first := args[0], TensorBase)
            and isinstance(last := args[arity - 1], TensorBase)
            and first._shape == last._shape
            and first._shape  # NumPy would turn a 0-d result into a scalar
            and (dtype := first._dtype) is last._dtype
            and (dtype is float32 or dtype is float64)
            and first._contiguous
            and last._contiguous
            and first._device is last._device is CPU
            and first._window_memory is first._storage._memory  # their `_array`s are ready
            and last._window_memory is last._storage._memory
            and not (state.modes or settings.plain_kernels or settings.subclasses_in_use)
        ):
            return long_way(*args, **kwargs)
        node = record(args, kwargs) if state.grad_enabled else None
        try:
            if arity == 1:
                array = QUIET.copy().run(function, first._window)
            else:
                array = QUIET.copy().run(function, first._window, last._window)
        except MemoryError:
            return long_way(*args)  # which has torch's error for it
        result = new_tensor(holding(array, CPU), dtype, first._shape)  # `adopt`, less one call
        result._window = result._window_memory = array
        if node is not None:
            set_history(result, node)
            if node._plan.outputs:
                node._save_outputs((result,))
        return result

    return call
