"""The primitive views: new geometries over the same storage. See PyTorch's `TensorShape.cpp`.

No kernel here touches an element. The derivative of a view puts each gradient back where the element
came from, and that is often the opposite view.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from minitorch.core import dtypes
from minitorch.core import strides as layouts
from minitorch.core.size import Shape
from minitorch.core.strides import Geometry
from minitorch.core.tensor_base import alias, check_bounds, new_tensor
from minitorch.dispatch import COMPLEX, LINEAR, composite, primitive
from minitorch.front_door import F
from minitorch.ops import creation, joining
from minitorch.ops.sizes import as_ints, replaced, wrap_dim, wrap_dims
from minitorch.tape import history
from minitorch.tape.node import Grads

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

__all__ = ["as_strided", "diagonal", "select", "t", "transpose", "unbind", "unsqueeze"]


def _reshaped(grad: Tensor, input_shape: Shape) -> Tensor:
    return grad.reshape(input_shape)


def _placed(grad: Tensor, input_shape: Shape, take_view: Callable[[Tensor], Tensor]) -> Tensor:
    """Zeros of the input's shape, with `grad` in the cells that the view showed."""
    result = grad.new_zeros(input_shape)
    take_view(result).copy_(grad)
    return result


@primitive(view=True, node="AliasBackward0", input=lambda grad: grad)
def whole(input: Tensor) -> Tensor:
    """A view of everything, as `x[...]` gives."""
    return alias(input, *input._geometry)


@primitive(view=True, input=_reshaped)
def view(input: Tensor, shape: Shape) -> Tensor:
    """The same elements in the same order in another shape, if strides can express that."""
    shape = layouts.infer_size(shape, math.prod(input._shape))
    strides = layouts.view_strides(input._shape, input._strides, shape)
    if strides is None:
        raise RuntimeError(
            f"view size {list(shape)} is not compatible with input tensor's size and stride "
            f"({list(input._shape)} and {input._strides}): its elements are not in that order in memory. "
            "Use .reshape(...), which copies when it must."
        )
    return alias(input, shape, strides, input._offset)


@primitive(tags=LINEAR | COMPLEX, input=_reshaped)
def unsafe_view(input: Tensor, shape: Shape) -> Tensor:
    """Reshape a contiguous temporary. Nobody else holds it, so the result need not count as a view."""
    return new_tensor(input._storage, input._dtype, shape, layouts.contiguous_strides(shape), input._offset)


def _permuted(input: Tensor, order: Sequence[int]) -> Tensor:
    shape, strides, offset = input._shape, input._strides, input._offset
    return alias(input, tuple([shape[d] for d in order]), tuple([strides[d] for d in order]), offset)


def _permute_backward(grad: Tensor, dims: Shape) -> Tensor:
    """Put each dimension back. The order (2, 0, 1) is undone by (1, 2, 0): where 0, 1 and 2 stand in it."""
    return permute(grad, tuple(sorted(range(len(dims)), key=lambda position: dims[position] % len(dims))))


@primitive(view=True, input=_permute_backward)
def permute(input: Tensor, dims: Shape) -> Tensor:
    """Reorder the dimensions: the result's dimension `i` is the input's `dims[i]`."""
    if len(dims) != input.ndim:
        raise RuntimeError(f"permute(): got {list(dims)}, but needs each of the {input.ndim} dimensions once")
    return _permuted(input, wrap_dims(dims, input.ndim))


@primitive(view=True, input=lambda grad, dim0, dim1: grad.transpose(dim0, dim1))
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions, by swapping their sizes and their strides. Either may count from the end."""
    shape, strides = list(input._shape), list(input._strides)
    dim0, dim1 = wrap_dim(dim0, len(shape)), wrap_dim(dim1, len(shape))
    if dim0 != dim1:
        shape[dim0], shape[dim1] = shape[dim1], shape[dim0]
        strides[dim0], strides[dim1] = strides[dim1], strides[dim0]
    return alias(input, tuple(shape), tuple(strides), input._offset)


@primitive(view=True, input=lambda grad: grad.t())
def t(input: Tensor) -> Tensor:
    """Transpose a matrix."""
    shape, strides, offset = input._shape, input._strides, input._offset
    if len(shape) > 2:
        raise RuntimeError(f"t() expects a tensor with <= 2 dimensions, not {len(shape)}; use transpose()")
    return alias(input, shape[::-1], strides[::-1], offset)


@primitive(view=True, input=lambda grad: grad)  # the engine sums over what was stretched
def expand(input: Tensor, shape: Shape) -> Tensor:
    """Stretch dimensions of size one, and add new ones in front, with a stride of 0. A -1 keeps a size."""
    old_shape, old_strides, offset = input._geometry
    new = len(shape) - len(old_shape)
    if new < 0:
        raise RuntimeError(
            f"expand(): {list(shape)} has fewer dimensions than the tensor's {list(old_shape)}"
        )
    shape = (*shape[:new], *(old if size == -1 else size for size, old in zip(shape[new:], old_shape)))
    if min(shape, default=0) < 0 or any(old not in (1, size) for size, old in zip(shape[new:], old_shape)):
        raise RuntimeError(
            f"The expanded size of the tensor {list(shape)} must match the existing size {list(old_shape)} "
            "at every non-singleton dimension: only a dimension of size 1 can be stretched"
        )
    strides = list(layouts.broadcast_strides(old_shape, old_strides, shape))
    for dim in reversed(range(new)):
        if shape[dim] == 1 and old_shape:  # not stretched, so it gets the stride that unsqueeze would give
            strides[dim] = shape[dim + 1] * strides[dim + 1]
    return alias(input, shape, tuple(strides), offset)


@primitive(view=True, input=_reshaped)
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dimension of size one."""
    shape, strides, offset = input._shape, input._strides, input._offset
    dim = wrap_dim(dim, len(shape) + 1)
    stride = shape[dim] * strides[dim] if dim < len(shape) else 1
    return alias(input, (*shape[:dim], 1, *shape[dim:]), (*strides[:dim], stride, *strides[dim:]), offset)


def _squeeze(input: Tensor, dims: Shape) -> Tensor:
    return _permuted(input, [dim for dim, size in enumerate(input._shape) if size != 1 or dim not in dims])


# torch numbers the nodes of an op's overloads: squeeze(), squeeze(dim) and squeeze(dims).
squeeze_overloads = [
    primitive(view=True, node=f"SqueezeBackward{n}", input=_reshaped)(_squeeze) for n in range(3)
]


def _select_backward(grad: Tensor, input_shape: Shape, dim: int, index: int) -> Tensor:
    return _placed(grad, input_shape, lambda zeros: select(zeros, dim, index))


@primitive(view=True, input=_select_backward)
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """Take one index of a dimension: move the offset there, and drop the dimension.

    Both may count from the end (see `wrap_dim`). An index that does not exist raises IndexError.
    """
    shape, strides, offset = input._shape, input._strides, input._offset
    dim, index = input._existing_dim(dim), operator.index(index)
    if not -shape[dim] <= index < shape[dim]:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {shape[dim]}")
    return alias(
        input, replaced(shape, dim), replaced(strides, dim), offset + index % shape[dim] * strides[dim]
    )


def _slice_backward(
    grad: Tensor, input_shape: Shape, dim: int, start: int | None, end: int | None, step: int
) -> Tensor:
    return _placed(grad, input_shape, lambda zeros: slice_(zeros, dim, start, end, step))


@primitive(view=True, input=_slice_backward)
def slice_(input: Tensor, dim: int, start: int | None, end: int | None, step: int = 1) -> Tensor:
    """Take `start:end:step` of a dimension: move the offset to `start`, and multiply the stride.

    The bounds are as for a list: None, negative or past the end (see `slice.indices`). The step is positive.
    """
    shape, strides, offset = input._shape, input._strides, input._offset
    start, end, step = slice(start, end, step).indices(shape[dim])
    size = len(range(start, end, step))
    return alias(
        input,
        replaced(shape, dim, size),
        replaced(strides, dim, strides[dim] * step),
        offset + start * strides[dim],
    )


def _diagonal_backward(grad: Tensor, input_shape: Shape, offset: int, dim1: int, dim2: int) -> Tensor:
    return _placed(grad, input_shape, lambda zeros: diagonal(zeros, offset, dim1, dim2))


@primitive(view=True, input=_diagonal_backward)
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """Step along two dimensions at once, with the sum of their strides. The diagonal comes last."""
    shape, strides, start = input._geometry
    dim1, dim2 = wrap_dims((dim1, dim2), len(shape))
    row, column = max(-operator.index(offset), 0), max(operator.index(offset), 0)
    size = max(min(shape[dim1] - row, shape[dim2] - column), 0)
    start += row * strides[dim1] + column * strides[dim2] if size else 0
    rest = [dim for dim in range(len(shape)) if dim not in (dim1, dim2)]
    return alias(
        input,
        (*(shape[d] for d in rest), size),
        (*(strides[d] for d in rest), strides[dim1] + strides[dim2]),
        start,
    )


def _sum_by_cell(values: Tensor, geometry: Geometry, cells: int) -> Tensor:
    """A flat storage of `cells` zeros, with each value added to the cell that `geometry` gives it."""
    storage = values.new_zeros(cells)
    if not layouts.may_overlap(geometry.shape, geometry.strides):
        as_strided(storage, *geometry).copy_(values)
        return storage
    positions = as_strided(creation.arange(cells, device=values.device), *geometry)
    return storage.index_add(0, positions.flatten(), values.flatten())


def _unfold_backward(grad: Tensor, input_shape: Shape, dimension: int, size: int, step: int) -> Tensor:
    """An element gets the sum of its gradients in all the windows that show it.

    One `add_` must not meet a cell twice. So it takes one window, or `step` places of every window.
    """
    total = grad.new_zeros(input_shape, dtype=dtypes.widened(grad.dtype))
    windows, dim = unfold(total, dimension, size, step), wrap_dim(dimension, len(input_shape))
    along, at_once = (dim, 1) if windows.shape[dim] * step < size else (-1, step)  # whichever takes fewer
    for start in range(0, windows.shape[along], at_once):
        length = min(at_once, windows.shape[along] - start)
        windows.narrow(along, start, length).add_(grad.narrow(along, start, length))
    return total.to(grad.dtype)


@primitive(view=True, input=_unfold_backward)
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows of `size` elements, one every `step`, along a dimension. They may overlap."""
    shape, strides, offset = input._shape, input._strides, input._offset
    dim, (size, step) = wrap_dim(dimension, len(shape)), as_ints((size, step))
    length = shape[dim] if shape else 1
    if not 0 <= size <= length or step <= 0:
        raise RuntimeError(
            f"unfold(): needs 0 <= size <= {length} and step > 0, not size {size} and step {step}"
        )
    if not shape:
        return alias(input, (size,), (1,), offset)
    windows = replaced(shape, dim, (length - size) // step + 1)
    return alias(
        input, (*windows, size), (*replaced(strides, dim, strides[dim] * step), strides[dim]), offset
    )


def _as_strided_backward(
    grad: Tensor, input_geometry: Geometry, size: Shape, stride: Shape, storage_offset: int | None
) -> Tensor:
    """Input and result are two windows on one storage: write through the one, and read through the other."""
    source = input_geometry
    shown = Geometry(
        as_ints((size,)), as_ints((stride,)), source.offset if storage_offset is None else storage_offset
    )
    if 0 in shown.shape or 0 in source.shape:
        return grad.new_zeros(source.shape)
    first = min(source.offset, shown.offset)
    source, shown = (each._replace(offset=each.offset - first) for each in (source, shown))
    cells = max(each.offset + layouts.extent(each.shape, each.strides) for each in (source, shown))
    result = as_strided(_sum_by_cell(grad, shown, cells), *source)
    if layouts.may_overlap(source.shape, source.strides):  # elements in one cell share its gradient
        result = result / as_strided(_sum_by_cell(grad.new_ones(source.shape), source, cells), *source)
    return result


@primitive(view=True, input=_as_strided_backward)
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Any window at all on the input's storage. Every other view is a special case."""
    offset = input._offset if storage_offset is None else operator.index(storage_offset)
    geometry = Geometry(as_ints((size,)), as_ints((stride,)), offset)
    check_bounds(input._storage, input._dtype, geometry)
    return alias(input, *geometry)


def _or_zeros(grads: Grads, shapes: Sequence[Shape]) -> list[Tensor]:
    known = next(grad for grad in grads if grad is not None)
    return [known.new_zeros(shape) if grad is None else grad for grad, shape in zip(grads, shapes)]


def _split_backward(grads: Grads, input_shape: Shape, sizes: Shape, dim: int) -> Tensor:
    return joining.cat(_or_zeros(grads, [replaced(input_shape, dim, size) for size in sizes]), dim)


def _split(input: Tensor, sizes: Shape, dim: int) -> tuple[Tensor, ...]:
    shape, strides, offset = input._shape, input._strides, input._offset
    pieces = zip(itertools.accumulate(sizes, initial=0), sizes)
    return tuple(
        alias(input, replaced(shape, dim, size), strides, offset + start * strides[dim])
        for start, size in pieces
    )


split_evenly = primitive(view=True, differentiable=None, input=_split_backward)(_split)
split_with_sizes = primitive(
    view=True, differentiable=None, node="SplitWithSizesBackward0", input=_split_backward
)(_split)


def _unbind_backward(grads: Grads, input_shape: Shape, dim: int) -> Tensor:
    return joining.stack(_or_zeros(grads, [replaced(input_shape, dim % len(input_shape))] * len(grads)), dim)


@primitive(view=True, differentiable=None, input=_unbind_backward)
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Every index of a dimension. One node serves them all, so backward costs one `stack`."""
    shape, strides, offset = input._shape, input._strides, input._offset
    dim = input._existing_dim(dim)
    rest = replaced(shape, dim), replaced(strides, dim)
    return tuple(alias(input, *rest, offset + index * strides[dim]) for index in range(shape[dim]))


def inplace_view(op: F) -> F:
    """The in-place form of a view op, such as `t_`: the tensor takes its view's geometry and history."""

    @functools.wraps(op)
    def call(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = op(input, *args, **kwargs)
        if result._grad_fn is not None:
            history.check_writable(input)
        input._point_at(input._storage, input._dtype, *result._geometry)
        input._accumulator = None
        history.bump_version(input)
        if result._grad_fn is not None:
            history.move_history(input, result._grad_fn, 0)
        return input

    call.__name__ = call.__qualname__ = f"{op.__name__}_"
    return cast(F, composite(call))
