"""Comparing elements, and choosing between them, like PyTorch's `TensorCompare.cpp`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, overload

from minitorch.core import dtypes
from minitorch.core.backend import Array, Namespace
from minitorch.core.elementwise import elementwise
from minitorch.core.promotion import Operand, result_type
from minitorch.core.tensor_base import TensorBase
from minitorch.dispatch import COMPLEX, POINTWISE, Out, composite, primitive
from minitorch.ops.logic import logical_or
from minitorch.ops.numbers import check_numbers, saturated
from minitorch.ops.out_argument import deliver

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

__all__ = [
    "allclose",
    "clamp",
    "clamp_max",
    "clamp_min",
    "clip",
    "eq",
    "equal",
    "fmax",
    "fmin",
    "ge",
    "greater",
    "greater_equal",
    "gt",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "le",
    "less",
    "less_equal",
    "lt",
    "maximum",
    "minimum",
    "ne",
    "not_equal",
    "where",
]


@primitive(tags=POINTWISE | COMPLEX)
def eq(input: Tensor, other: Operand, *, out: Out = None) -> Tensor:
    """`input == other`."""
    return elementwise("equal", input, other, out=out, predicate=True)


@primitive(tags=POINTWISE | COMPLEX)
def ne(input: Tensor, other: Operand, *, out: Out = None) -> Tensor:
    """`input != other`."""
    return elementwise("not_equal", input, other, out=out, predicate=True)


@primitive(tags=POINTWISE)
def lt(input: Tensor, other: Operand, *, out: Out = None) -> Tensor:
    """`input < other`."""
    return elementwise("less", input, other, out=out, predicate=True)


@primitive(tags=POINTWISE)
def le(input: Tensor, other: Operand, *, out: Out = None) -> Tensor:
    """`input <= other`."""
    return elementwise("less_equal", input, other, out=out, predicate=True)


@primitive(tags=POINTWISE)
def gt(input: Tensor, other: Operand, *, out: Out = None) -> Tensor:
    """`input > other`."""
    return elementwise("greater", input, other, out=out, predicate=True)


@primitive(tags=POINTWISE)
def ge(input: Tensor, other: Operand, *, out: Out = None) -> Tensor:
    """`input >= other`."""
    return elementwise("greater_equal", input, other, out=out, predicate=True)


@primitive(tags=POINTWISE | COMPLEX)
def isnan(input: Tensor) -> Tensor:
    """Which elements are NaN."""
    return elementwise("isnan", input, predicate=True)


@primitive(tags=POINTWISE | COMPLEX)
def isinf(input: Tensor) -> Tensor:
    """Which elements are infinite."""
    return elementwise("isinf", input, predicate=True)


@primitive(tags=POINTWISE | COMPLEX)
def isfinite(input: Tensor) -> Tensor:
    """Which elements are neither infinite nor NaN."""
    return elementwise("isfinite", input, predicate=True)


@composite
def isneginf(input: Tensor, *, out: Out = None) -> Tensor:
    """Which elements are minus infinity, as the scores of forbidden tokens are."""
    return deliver(isinf(input) & lt(input, 0), out)


@composite
def isposinf(input: Tensor, *, out: Out = None) -> Tensor:
    """Which elements are plus infinity."""
    return deliver(isinf(input) & gt(input, 0), out)


@composite
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and elements."""
    return input.shape == other.shape and bool(eq(input, other).all())


@composite
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Tensor:
    """Where `|input - other| <= atol + rtol * |other|`."""
    if input.dtype is not other.dtype:
        raise RuntimeError(
            f"{input.dtype.legacy_name} did not match {other.dtype.legacy_name}; convert one with .to()"
        )
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"rtol and atol must be greater than or equal to zero, not {rtol} and {atol}")
    same = (input == other) | (input.isnan() & other.isnan()) if equal_nan else input == other
    dtype = result_type(input, 1.0)
    a, b = input.detach().to(dtype), other.detach().to(dtype)
    distance = (a - b).abs()
    return same | (distance.isfinite() & (distance <= atol + (rtol * b).abs()))


@composite
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@primitive(
    tags=POINTWISE | COMPLEX,
    input=lambda grad, condition: grad.where(condition, 0),
    other=lambda grad, condition: grad.where(condition.logical_not(), 0),
)
def _where(condition: Tensor, input: Operand, other: Operand, *, out: Out = None) -> Tensor:
    if condition._dtype not in (dtypes.bool_, dtypes.uint8):
        raise RuntimeError(
            f"where expected condition to be a boolean tensor, not {condition.dtype}; compare it first"
        )
    dtype = result_type(input, other)
    check_numbers(saturated(input, dtype), saturated(other, dtype))
    return elementwise(lambda xp, *arrays: xp.where(*arrays), condition, input, other, out=out, masks=1)


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Operand, other: Operand, *, out: Out = None) -> Tensor: ...
@composite
def where(condition: Tensor, input: Any = None, other: Any = None, *, out: Out = None) -> Any:
    """`input` where the condition holds and `other` elsewhere; or, alone, the indices where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    return _where(condition, input, other, out=out)


def _share(grad: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    """The winner of a maximum or minimum gets the gradient, and a tie splits it."""
    return where(loses, 0, where(ties, grad / 2, grad))


@primitive(
    tags=POINTWISE,
    input=lambda grad, input, other: _share(grad, input < other, input == other),
    other=lambda grad, input, other: _share(grad, input > other, input == other),
)
def maximum(input: Tensor, other: Tensor, *, out: Out = None) -> Tensor:
    """The larger of each pair, or NaN if either is."""
    return elementwise("maximum", input, other, out=out)


@primitive(
    tags=POINTWISE,
    input=lambda grad, input, other: _share(grad, input > other, input == other),
    other=lambda grad, input, other: _share(grad, input < other, input == other),
)
def minimum(input: Tensor, other: Tensor, *, out: Out = None) -> Tensor:
    """The smaller of each pair, or NaN if either is."""
    return elementwise("minimum", input, other, out=out)


@composite
def fmax(input: Tensor, other: Tensor, *, out: Out = None) -> Tensor:
    """The larger of each pair, passing over a NaN."""
    return where(logical_or(input >= other, isnan(other)), input, other, out=out)


@composite
def fmin(input: Tensor, other: Tensor, *, out: Out = None) -> Tensor:
    """The smaller of each pair, passing over a NaN."""
    return where(logical_or(input <= other, isnan(other)), input, other, out=out)


def _clamp_arrays(xp: Namespace, x: Array, low: Array, high: Array) -> Array:
    return xp.minimum(xp.maximum(x, low), high)


def _clamp(input: Tensor, min: Operand | None, max: Operand | None, *, out: Out = None) -> Tensor:
    check_numbers(input, min, max)
    if min is not None and max is not None:
        return elementwise(_clamp_arrays, input, min, max, out=out)
    if min is not None:
        return elementwise("maximum", input, min, out=out)
    if max is not None:
        return elementwise("minimum", input, max, out=out)
    raise RuntimeError("clamp(): at least one of 'min' or 'max' must not be None")


def _clamp_input_grad(grad: Tensor, input: Tensor, min: Operand | None, max: Operand | None) -> Tensor:
    return where(
        (input >= (-math.inf if min is None else min)) & (input <= (math.inf if max is None else max)),
        grad,
        0,
    )


def _clamp_min_grad(grad: Tensor, input: Tensor, min: Tensor, max: Operand | None) -> Tensor:
    return where(input < min if max is None else (input < min) & (min < max), grad, 0)


def _clamp_max_grad(grad: Tensor, input: Tensor, min: Operand | None, max: Tensor) -> Tensor:
    return where(input > max if min is None else (input > max) | (max < min), grad, 0)


_clamp_by_tensors = primitive(
    tags=POINTWISE, input=_clamp_input_grad, min=_clamp_min_grad, max=_clamp_max_grad
)(_clamp)
_clamp_by_numbers = primitive(tags=POINTWISE, node="ClampBackward1", input=_clamp_input_grad)(_clamp)


@composite
def clamp(
    input: Tensor, min: Operand | None = None, max: Operand | None = None, *, out: Out = None
) -> Tensor:
    """Raise what is below `min` and lower what is above `max`."""
    by_tensors = isinstance(min, TensorBase) or isinstance(max, TensorBase)
    return (_clamp_by_tensors if by_tensors else _clamp_by_numbers)(input, min, max, out=out)


@composite
def clamp_min(input: Tensor, min: Operand, *, out: Out = None) -> Tensor:
    """`clamp` from below."""
    return clamp(input, min, None, out=out)


@composite
def clamp_max(input: Tensor, max: Operand, *, out: Out = None) -> Tensor:
    """`clamp` from above."""
    return clamp(input, None, max, out=out)


clip = clamp
greater = gt
greater_equal = ge
less = lt
less_equal = le
not_equal = ne
