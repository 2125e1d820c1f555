"""Sums as products with a vector of ones, which BLAS computes several times faster than NumPy adds.

BLAS adds in float32, one term after another, and the error grows with their number. So it gets short runs
only. Their totals, if there are many, are added in float64. PyTorch's `SumKernel.cpp` also sums in stages.
"""

from __future__ import annotations

import numpy as np

from minitorch import Tensor
from minitorch.core import dtypes
from minitorch.core.backend import Array, widened
from minitorch.core.size import Shape
from minitorch.dispatch import Out, tuned
from minitorch.ops import norms, reductions
from minitorch.ops.reductions import count, reduced

_RUN = 32  # rows that are added down a column
_ROW_RUN = 128  # elements that are added along a row, where BLAS keeps several partial sums
_LARGE = 1024  # elements, below which the extra calls cost more than they save


def total(array: Array, dims: Shape) -> Array:
    """`reductions.total`, sooner for floats over the first or the last dimensions."""
    if array.size >= _LARGE and array.flags.c_contiguous and array.dtype.kind == "f":
        if dims == tuple(range(array.ndim - len(dims), array.ndim)):
            sums = _along_rows(array.reshape(-1, count(array.shape, dims)))
            return sums.reshape(array.shape[: array.ndim - len(dims)])
        if dims == tuple(range(len(dims))):
            return _down_columns(array.reshape(count(array.shape, dims), -1)).reshape(
                array.shape[len(dims) :]
            )
    return reductions.total(array, dims)


def _along_rows(matrix: Array) -> Array:
    rows, length = matrix.shape
    if length <= _ROW_RUN:
        return matrix @ np.ones(length, matrix.dtype)
    if length % _ROW_RUN:
        return matrix.sum(1)  # along a row, and only there, NumPy adds in pairs, which is exact enough
    runs = matrix.reshape(-1, _ROW_RUN) @ np.ones(_ROW_RUN, matrix.dtype)
    return runs.reshape(rows, -1).sum(1, dtype=np.float64)


def _down_columns(matrix: Array) -> Array:
    length, columns = matrix.shape
    if length <= _RUN:
        return np.ones(length, matrix.dtype) @ matrix
    whole = length - length % _RUN
    runs = np.ones(_RUN, matrix.dtype) @ matrix[:whole].reshape(_RUN, -1)
    runs = runs.reshape(-1, columns)
    sums = _down_columns(runs) if len(runs) <= _RUN else runs.sum(0, dtype=np.float64)
    return sums if whole == length else sums + _down_columns(matrix[whole:])


def _suits(input: Tensor, dims: Shape, keepdim: bool, dtype: dtypes.dtype, out: Out = None) -> bool:
    return dtype is input._dtype and dtype.is_floating_point and input.numel() >= _LARGE


@tuned(reductions._sum_all, "cpu", when=_suits)
@tuned(reductions._sum_dims, "cpu", when=_suits)
def sum(input: Tensor, dims: Shape, keepdim: bool, dtype: dtypes.dtype, *, out: Out = None) -> Tensor:
    return reduced(total(widened(input._array), dims), input, dims, keepdim, dtype, out)


@tuned(reductions._mean_all, "cpu", when=_suits)
@tuned(reductions._mean_dims, "cpu", when=_suits)
def mean(input: Tensor, dims: Shape, keepdim: bool, dtype: dtypes.dtype, *, out: Out = None) -> Tensor:
    sums = total(widened(input._array), dims)
    return reduced(sums / count(input._shape, dims), input, dims, keepdim, dtype, out)


@tuned(norms._vector_norm, "cpu", when=lambda input, ord, dims, keepdim, out=None: ord in (1, 2))
def norm(input: Tensor, ord: float, dims: Shape, keepdim: bool, *, out: Out = None) -> Tensor:
    x = widened(input._array)
    result = total(abs(x), dims) if ord == 1 else total(x * x, dims) ** 0.5
    return reduced(result, input, dims, keepdim, input._dtype, out)
