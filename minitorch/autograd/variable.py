"""`Variable`, which wrapped tensors for autograd until torch 0.4. Old scripts still call it."""

from __future__ import annotations

import warnings
from typing import Any

from minitorch._tensor import Tensor


class _EveryTensor(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor)


class Variable(metaclass=_EveryTensor):
    """`Variable(x, requires_grad)` is `x.detach().requires_grad_(requires_grad)`."""

    def __new__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Any:
        if not isinstance(data, Tensor):
            raise TypeError(f"Variable data has to be a tensor, but got {type(data).__name__}")
        if volatile:
            warnings.warn("volatile has no effect; use `with no_grad():`", UserWarning, stacklevel=2)
        return data.detach().requires_grad_(requires_grad)
