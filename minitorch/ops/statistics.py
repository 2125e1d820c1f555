"""Reductions that measure size and spread: variance and norms. See PyTorch's `ReduceOps.cpp`."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING

import numpy as np

from minitorch.core import backend, dtypes
from minitorch.core.backend import Array
from minitorch.core.promotion import promote_types
from minitorch.core.size import Dims, Shape
from minitorch.dispatch import Out, composite, primitive
from minitorch.ops.autocasting import autocasts
from minitorch.ops.comparison import where
from minitorch.ops.conversion import no_gradient
from minitorch.ops.reductions import aligned, count, dims_to_reduce, finish, total

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

__all__ = ["norm", "std", "var"]


def _require_floating(input: Tensor, op: str) -> None:
    if not input.is_floating_point():
        raise RuntimeError(
            f"{op} only supports floating point dtypes, not {input.dtype}; convert with .float()"
        )


def _variance(input: Tensor, dims: Shape, correction: float) -> Array:
    """In two passes and float64: `mean(x * x) - mean(x) ** 2` would cancel away all its digits."""
    _require_floating(input, "std and var")
    x, n = input._array.astype(np.float64), count(input._shape, dims)
    deviations = x - x.sum(dims, keepdims=True) / np.float64(n)
    return (deviations * deviations).sum(dims) / np.float64(max(n - correction, 0))


def _var_backward(grad: Tensor, input: Tensor, dims: Shape, correction: float) -> Tensor:
    freedom = max(count(input._shape, dims) - correction, 0)
    return aligned(grad, input._shape, dims) * (input - input.mean(dims, keepdim=True)) * 2 / freedom


def _std_backward(grad: Tensor, input: Tensor, dims: Shape, correction: float, result: Tensor) -> Tensor:
    return _var_backward((grad / (2 * result)).masked_fill(result == 0, 0), input, dims, correction)


@primitive(input=_var_backward)
def _var(input: Tensor, dims: Shape, keepdim: bool, correction: float, *, out: Out = None) -> Tensor:
    return finish(_variance(input, dims, correction), input, dims, keepdim, input._dtype, out)


@primitive(input=_std_backward)
def _std(input: Tensor, dims: Shape, keepdim: bool, correction: float, *, out: Out = None) -> Tensor:
    return finish(_variance(input, dims, correction) ** 0.5, input, dims, keepdim, input._dtype, out)


def _spread_arguments(
    input: Tensor, dim: Dims, unbiased: bool | None, correction: float | None
) -> tuple[Shape, float]:
    if isinstance(dim, bool):  # the old form, var(x, unbiased)
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError("give either `unbiased` or `correction`, not both")
    dims = dims_to_reduce(input, dim)
    correction = float(unbiased is None or unbiased) if correction is None else correction
    if count(input._shape, dims) <= correction:
        warnings.warn(
            "degrees of freedom is <= 0: too few elements for this correction", UserWarning, stacklevel=4
        )
    return dims, correction


@composite
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Out = None,
) -> Tensor:
    """The variance. It divides by `n - correction`, and the correction is 1 where NumPy's is 0."""
    dims, correction = _spread_arguments(input, dim, unbiased, correction)
    return _var(input, dims, keepdim, correction, out=out)


@composite
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Out = None,
) -> Tensor:
    """The square root of `var`."""
    dims, correction = _spread_arguments(input, dim, unbiased, correction)
    return _std(input, dims, keepdim, correction, out=out)


def _norm_backward(grad: Tensor, input: Tensor, ord: float, dims: Shape, result: Tensor) -> Tensor:
    grad, norm = aligned(grad, input._shape, dims), aligned(result, input._shape, dims)
    if ord == 0:
        return no_gradient(input)
    if ord == 1:
        return grad * input.sign()
    if ord == 2:
        return grad * (input / norm).masked_fill(norm == 0, 0)
    if math.isinf(ord):
        winners = (input.abs() == norm) | input.isnan()
        return input.sign() * winners * (grad / winners.sum(dims, keepdim=True))
    # Where a term or the whole norm is zero there is a corner, whose slope we take to be 0.
    flat = (input == 0) | (norm == 0) if ord > 0 else input == 0
    return where(
        flat, 0, grad * input.sign() * (where(flat, 1, input.abs()) / where(flat, 1, norm)) ** (ord - 1)
    )


@primitive(node="LinalgVectorNormBackward0", input=_norm_backward)
def _vector_norm(input: Tensor, ord: float, dims: Shape, keepdim: bool, *, out: Out = None) -> Tensor:
    x = backend.widened(input._array)
    if count(input._shape, dims) == 0 and (ord < 0 or ord == math.inf):
        raise RuntimeError(f"cannot compute the {ord} norm of an empty dimension: it has no identity")
    if ord == 2:
        result = total(x * x, dims) ** 0.5
    elif math.isinf(ord):
        result = abs(x).max(dims) if ord > 0 else abs(x).min(dims)
    else:
        result = total(x != 0, dims) if ord == 0 else total(abs(x) ** ord, dims) ** (1 / ord)
    return finish(result, input, dims, keepdim, input._dtype, out)


@composite
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)`, with its limits for 0 and the infinities."""
    _require_floating(x, "a norm")
    if dtype is not None and promote_types(x.dtype, dtype) is not dtype:
        raise RuntimeError(
            f"a norm of {x.dtype} cannot be taken in {dtype} without narrowing; convert it first"
        )
    return _vector_norm(x.to(dtype), float(ord), dims_to_reduce(x, dim), keepdim, out=out)


@autocasts(cuda="float32")
@composite
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    out: Out = None,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The `p`-norm of all the elements, or along some dimensions; by default the Euclidean length."""
    if p == "nuc":
        raise NotImplementedError('for the nuclear norm, call linalg.matrix_norm(x, "nuc")')
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f'norm(): p must be a number or "fro", not {p!r}')
    return vector_norm(input, 2 if p is None or isinstance(p, str) else p, dim, keepdim, dtype=dtype, out=out)
