"""Which precision an op runs in under `autocast`, like PyTorch's `autocast_mode.cpp`.

Autocast sits above autograd: it casts the arguments of a public function with ordinary `.to()` calls,
so backward casts the gradients back without knowing about it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, cast

from minitorch.core import dtypes
from minitorch.core.state import state, using
from minitorch.core.tensor_base import TensorBase
from minitorch.dispatch import F, flattened

# "lower" is for products, which are fast and safe in half precision; "float32" for ops that need the
# range; "widest" for ops whose arguments must agree.
Policy = Literal["lower", "float32", "widest"]


def autocasts(*, cpu: Policy | None = None, cuda: Policy | None = None) -> Callable[[F], F]:
    """Give a function its policy on each kind of device. It then runs with autocast off."""
    policies = {"cpu": cpu, "cuda": cuda}

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if not state.autocast:
                return function(*args, **kwargs)
            tensors = [each for each in flattened([*args, *kwargs.values()]) if _is_eligible(each)]
            kind = "cuda" if any(each.is_cuda for each in tensors) else "cpu"
            explicit = kwargs.get("out") is not None or kwargs.get("dtype") is not None
            if kind not in state.autocast or policies[kind] is None or explicit:
                return function(*args, **kwargs)
            target = state.autocast[kind]
            if policies[kind] == "float32" or (
                policies[kind] == "widest" and any(t.dtype is not target for t in tensors)
            ):
                target = dtypes.float32
            with using(autocast={}):
                args, kwargs = cast_floats((args, kwargs), target, kind)
                return function(*args, **kwargs)

        return cast(F, call)

    return decorate


def _is_eligible(value: object) -> bool:
    """float64 was asked for on purpose, and integers are not approximations."""
    return (
        isinstance(value, TensorBase)
        and value._dtype.is_floating_point
        and value._dtype is not dtypes.float64
    )


def cast_floats(value: Any, target: dtypes.dtype, device_type: str) -> Any:
    """Cast the eligible tensors on one kind of device, also inside lists, tuples and dicts."""
    if type(value) in (list, tuple):
        return type(value)(cast_floats(each, target, device_type) for each in value)
    if type(value) is dict:
        return {name: cast_floats(each, target, device_type) for name, each in value.items()}
    return value.to(target) if _is_eligible(value) and value.device.type == device_type else value
