"""Python's operators in terms of ops, as in PyTorch's `python_variable_methods.cpp`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from minitorch.core.promotion import NUMBER_TYPES, Operand
from minitorch.core.tensor_base import TensorBase

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

_OPERAND_TYPES = (TensorBase, *NUMBER_TYPES, complex)  # the op explains that complex is unsupported


def operator(op: Callable[..., Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    """`tensor + other`. For a type that we do not know, Python gets to ask that type instead."""

    def method(self: Tensor, other: Any) -> Any:
        return op(self, other) if isinstance(other, _OPERAND_TYPES) else NotImplemented

    return method


def reflected(op: Callable[..., Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    """`other - tensor`, where `other` did not know what to do with a tensor."""
    return operator(lambda self, other: op(other, self))
