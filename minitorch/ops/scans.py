"""Running sums and products along a dimension. See PyTorch's `ReduceOps.cpp`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from minitorch.core import backend, destination, dtypes
from minitorch.core.size import replaced, wrap_dim
from minitorch.core.tensor_base import wrap
from minitorch.dispatch import Out, primitive
from minitorch.ops.autocasting import autocasts
from minitorch.ops.joining import cat

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

__all__ = ["cumprod", "cumsum"]


def _scan(method: str, input: Tensor, dim: int, dtype: dtypes.dtype | None, out: Out) -> Tensor:
    if dtype is None:
        dtype = out._dtype if out is not None else input._dtype if input.is_floating_point() else dtypes.int64
    array = backend.cast(input._array, dtypes.as_dtype(dtype)).reshape(input._shape or (1,))
    running = getattr(array.astype(np.float64 if dtype.is_floating_point else np.int64), method)
    return destination.store(wrap(running(wrap_dim(dim, input.ndim)).reshape(input._shape), dtype), out)


@autocasts(cuda="float32")
@primitive(input=lambda grad, dim: grad.flip(dim).cumsum(dim).flip(dim))
def cumsum(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None, out: Out = None) -> Tensor:
    """Each element plus all before it."""
    return _scan("cumsum", input, dim, dtype, out)


def products_before(input: Tensor, dim: int) -> Tensor:
    """For each element, the product of those before it."""
    ones = input.new_ones(replaced(input._shape, dim, 1))
    return cat([ones, input], dim).narrow(dim, 0, input.shape[dim]).cumprod(dim)


def _cumprod_backward(grad: Tensor, input: Tensor, dim: int) -> Tensor:
    """`products_before[k] * later[k]`, where `later[k] = grad[k] + input[k + 1] * later[k + 1]`.

    Dividing by the input would be shorter, and fail on zeros. Each round doubles how far `later` sees.
    """
    if input.numel() <= 1:
        return grad
    dim = wrap_dim(dim, input.ndim)
    length = input.shape[dim]

    def ahead(tensor: Tensor, steps: int) -> Tensor:
        return cat([tensor, tensor.new_zeros(replaced(input._shape, dim, steps))], dim).narrow(
            dim, steps, length
        )

    later, factor, reach = grad, ahead(input, 1), 1
    while reach < length:
        later, factor, reach = later + factor * ahead(later, reach), factor * ahead(factor, reach), 2 * reach
    return products_before(input, dim) * later


@autocasts(cuda="float32")
@primitive(input=_cumprod_backward)
def cumprod(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None, out: Out = None) -> Tensor:
    """Each element times all before it."""
    return _scan("cumprod", input, dim, dtype, out)
