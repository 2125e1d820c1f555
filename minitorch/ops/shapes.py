"""Composites that change a tensor's shape, made from the primitive `views`.

See PyTorch's `TensorShape.cpp`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from minitorch._runtime.warning import warn
from minitorch.core import dtypes
from minitorch.core import strides as layouts
from minitorch.core.memory_formats import contiguous_format
from minitorch.core.size import Dims, Size
from minitorch.core.tensor_base import new_tensor
from minitorch.dispatch import Out, composite
from minitorch.ops import views
from minitorch.ops.out_argument import deliver
from minitorch.ops.sizes import as_ints, as_shape, replaced, wrap_dim, wrap_dims

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

__all__ = [
    "broadcast_shapes",
    "broadcast_tensors",
    "broadcast_to",
    "expand_copy",
    "flatten",
    "moveaxis",
    "movedim",
    "permute",
    "ravel",
    "reshape",
    "squeeze",
    "swapaxes",
    "swapdims",
    "unflatten",
]

Sizes = int | Sequence[int]  # as in view(2, 3) and view((2, 3))


@composite
def view(
    input: Tensor,
    *shape: Sizes | dtypes.dtype,
    size: Sequence[int] | None = None,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The same memory in another shape, in which one size may be -1; or its bits read as another dtype."""
    if len(shape) == 1 and isinstance(shape[0], dtypes.dtype):
        dtype = shape[0]
    return views.view(input, as_ints(shape, size)) if dtype is None else _view_bits(input, dtype)


def _view_bits(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    shape, strides, offset = input._geometry
    old, new = input.element_size(), dtype.itemsize
    if old != new:
        if not shape or strides[-1] != 1 or any(n * old % new for n in (shape[-1], *strides[:-1], offset)):
            raise RuntimeError(
                f"cannot view {input.dtype} as {dtype}: the last dimension must be contiguous, and its size, "
                "the other strides and the offset must each come to whole elements"
            )
        shape = (*shape[:-1], shape[-1] * old // new)
        strides, offset = (*(stride * old // new for stride in strides[:-1]), 1), offset * old // new
    return new_tensor(input._storage, dtype, shape, strides, offset, input._counter)


@composite
def reshape(input: Tensor, *sizes: Sizes, shape: Sequence[int] | None = None) -> Tensor:
    """The same elements in another shape: a view if strides can express it, and otherwise a copy."""
    wanted = layouts.infer_size(as_ints(sizes, shape), input.numel())
    if input._contiguous or layouts.view_strides(input._shape, input._strides, wanted) is not None:
        return views.view(input, wanted)
    return views.unsafe_view(input.clone(memory_format=contiguous_format), wanted)


@composite
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view` in the shape of another tensor."""
    return views.view(input, other._shape)


@composite
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape` to the shape of another tensor."""
    return reshape(input, other.shape)


@composite
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim`, both included."""
    start, end, shape = wrap_dim(start_dim, input.ndim), wrap_dim(end_dim, input.ndim), input._shape
    if start > end:
        raise RuntimeError(f"flatten(): start_dim {start_dim} cannot come after end_dim {end_dim}")
    if start == end and shape:
        return input
    return reshape(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


@composite
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several."""
    dim = wrap_dim(dim, input.ndim)
    if not sizes or not input.ndim:
        raise RuntimeError(
            "unflatten(): sizes must be non-empty, and the tensor must have a dimension to split"
        )
    return views.view(
        input, replaced(input._shape, dim, *layouts.infer_size(as_ints(sizes), input._shape[dim]))
    )


@composite
def ravel(input: Tensor) -> Tensor:
    """All the elements, as a contiguous vector."""
    return views.view(input.contiguous(), (input.numel(),))


@composite
def squeeze(input: Tensor, *dims: Sizes, dim: Dims = None) -> Tensor:
    """Drop the dimensions of size one: all of them, or those among the given ones."""
    dim = dims[0] if len(dims) == 1 else as_ints(dims) if dims else dim
    if dim is None:
        return views.squeeze_overloads[0](input, tuple(range(input.ndim)))
    return views.squeeze_overloads[2 if isinstance(dim, Sequence) else 1](input, wrap_dims(dim, input.ndim))


@composite
def permute(input: Tensor, *order: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """Reorder the dimensions: the result's dimension `i` is the input's `dims[i]`."""
    return views.permute(input, as_ints(order, dims))


def reverse_dims(input: Tensor) -> Tensor:
    """`Tensor.T`."""
    if input.ndim > 2:
        warn("x.T reverses all dimensions; for a batch of matrices use x.mT")
    return permute(input, range(input.ndim)[::-1])


def transpose_matrices(input: Tensor) -> Tensor:
    """`Tensor.mT`."""
    if input.ndim == 1:
        raise RuntimeError("tensor.mT is only supported on matrices or batches of matrices, not on a vector")
    return views.transpose(input, -2, -1) if input.ndim else input


@composite
def movedim(input: Tensor, source: Sizes, destination: Sizes) -> Tensor:
    """Move some dimensions to new places, and keep the others in order."""
    sources, places = wrap_dims(source, input.ndim), wrap_dims(destination, input.ndim)
    if len(sources) != len(places):
        raise RuntimeError(f"movedim(): source {source} and destination {destination} differ in length")
    moved = dict(zip(places, sources))
    others = (dim for dim in range(input.ndim) if dim not in sources)
    return permute(input, [moved[place] if place in moved else next(others) for place in range(input.ndim)])


moveaxis = movedim
swapdims = views.transpose


@composite
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """NumPy's name for `transpose`."""
    return views.transpose(input, axis0, axis1)


@composite
def expand(input: Tensor, *sizes: Sizes, size: Sequence[int] | None = None) -> Tensor:
    """Broadcast to a shape without copying. A -1 keeps a size as it is."""
    return views.expand(input, as_ints(sizes, size))


@composite
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of another tensor."""
    return views.expand(input, other._shape)


@composite
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """NumPy's name for `expand`."""
    return expand(input, size)


@composite
def expand_copy(input: Tensor, size: Sequence[int], *, out: Out = None) -> Tensor:
    """`expand` into new memory, where each element has a cell of its own."""
    return deliver(expand(input, size).clone(memory_format=contiguous_format), out)


def broadcast_shapes(*shapes: Sizes) -> Size:
    """The shape that an elementwise op on tensors of these shapes would have."""
    return Size(layouts.broadcast_shapes(*(as_shape((shape,)) for shape in shapes)))


@composite
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all expanded to one shape."""
    shape = layouts.broadcast_shapes(*(tensor._shape for tensor in tensors))
    return tuple(tensor if tensor._shape == shape else views.expand(tensor, shape) for tensor in tensors)
