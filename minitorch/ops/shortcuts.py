"""A shortcut past the dispatcher for the commonest elementwise ops: a tuned twin of the road itself.

For small tensors, most of an op's time goes on the way to its kernel. In the commonest case, contiguous CPU
tensors of one shape and float dtype, there is nothing to decide on that way. Any mode closes the shortcut,
and so does `use_plain_kernels()`. PyTorch needs none, since its dispatcher is C++.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from minitorch.core.backend import QUIET, Array
from minitorch.core.devices import CPU
from minitorch.core.dtypes import float32, float64
from minitorch.core.promotion import Operand
from minitorch.core.state import settings, state
from minitorch.core.storage import UntypedStorage
from minitorch.core.tensor_base import TensorBase, new_tensor
from minitorch.dispatch import F, Primitive
from minitorch.ops.operators import operator
from minitorch.tape.history import set_history

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

_FUNCTIONS: dict[Primitive, Callable[..., Array]] = {}


def shortcut(function: Callable[..., Array]) -> Callable[[F], F]:
    """Decorate a primitive of one or two operands, whose kernel comes down to `function` on their arrays."""

    def decorate(op: Any) -> Any:
        _FUNCTIONS[op.primitive] = function
        arity, either_way = op.primitive.arity, _either_way(op.primitive, op)

        @functools.wraps(op)
        def call(*args: Any, **kwargs: Any) -> Any:
            return op(*args, **kwargs) if kwargs or len(args) != arity else either_way(*args)

        return call

    return cast(Callable[[F], F], decorate)


def quick_operator(op: Any) -> Callable[[Tensor, Operand], Tensor]:
    """`operator(op)` for an op with a shortcut, which it tries before anything else."""
    return _either_way(op.primitive, operator(op.__wrapped__))


def _either_way(primitive: Any, long_way: Callable[..., Tensor]) -> Callable[..., Tensor]:
    function, record, holding = _FUNCTIONS[primitive], primitive.node_class._record, UntypedStorage._holding

    def call(*args: Any) -> Tensor:
        first, last = args[0], args[-1]
        if not (
            isinstance(first, TensorBase)
            and isinstance(last, TensorBase)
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
            return long_way(*args)
        node = record(args, {}) if state.grad_enabled else None
        try:
            if len(args) == 1:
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
