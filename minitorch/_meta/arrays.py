"""An array with a shape and a dtype, and no elements.

NumPy itself answers most questions about one, when it is shown either of two cheap stand-ins:

    ghost   the same shape over a single element, with strides of 0    gives the shape of a view
    probe   at most one element along each dimension                   gives the dtype of a computation
"""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from minitorch.core.arguments import mapped
from minitorch.core.size import Shape

Rule = Callable[..., Any]


def no_values() -> NotImplementedError:
    """The error for whatever needs the elements."""
    return NotImplementedError(
        "Cannot copy out of meta tensor; no data! It has a shape and no values, so item(), nonzero() and "
        "indexing by a mask cannot be called on meta tensors. To give a module memory, use to_empty()."
    )


def ghost(array: Any) -> Any:
    """A real array of this shape and dtype that takes no memory."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def result_dtype(function: Rule, *args: Any, **kwargs: Any) -> np.dtype[Any]:
    """The dtype that a NumPy function gives, found by calling it on probes."""

    def probe(array: Any) -> Any:
        return np.ones([min(size, 1) for size in array.shape], array.dtype)

    args, kwargs = mapped(probe, (args, kwargs), (ShapeOnly, np.ndarray))
    return np.asarray(function(*args, **kwargs)).dtype


def viewing(function: Rule) -> Rule:
    """The rule of a function that returns a view of its first argument."""

    def rule(array: ShapeOnly, *args: Any, **kwargs: Any) -> ShapeOnly:
        view = function(ghost(array), *args, **kwargs)
        return ShapeOnly(view.shape, view.dtype)

    return rule


def broadcasting(function: Rule) -> Rule:
    """The rule of a function whose result has the shape that its arrays broadcast to."""

    def rule(*args: Any, **kwargs: Any) -> ShapeOnly:
        shapes = [each.shape for each in args if isinstance(each, (ShapeOnly, np.ndarray))]
        return ShapeOnly(np.broadcast_shapes(*shapes), result_dtype(function, *args, **kwargs))

    return rule


def reducing(function: Rule) -> Rule:
    """The rule of a function that reduces some axes, or with None all of them."""

    def rule(array: ShapeOnly, axis: Any = None, *args: Any, keepdims: bool = False, **kwargs: Any) -> Any:
        dtype = result_dtype(function, array, axis, *args, **kwargs)
        axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim or 1)
        kept = [size for dim, size in enumerate(array.shape) if dim not in axes]
        with_ones = [1 if dim in axes else size for dim, size in enumerate(array.shape)]
        return ShapeOnly(with_ones if keepdims else kept, dtype)

    return rule


def scanning(function: Rule, default_axis: int | None) -> Rule:
    """The rule of a function that works along one axis and keeps the shape. With None, it flattens."""

    def rule(array: ShapeOnly, axis: int | None = default_axis, *args: Any, **kwargs: Any) -> ShapeOnly:
        shape = (array.size,) if axis is None else array.shape
        return ShapeOnly(shape, result_dtype(function, array, axis, *args, **kwargs))

    return rule


class ShapeOnly(NDArrayOperatorsMixin):
    """What a meta tensor's kernels get in place of an array. It has no layout, so any is as good as any."""

    device = "meta"
    base = None
    flags = SimpleNamespace(c_contiguous=True, writeable=True)

    def __init__(self, shape: Any, dtype: DTypeLike) -> None:
        self.shape: Shape = tuple(map(int, shape if np.iterable(shape) else (shape,)))
        self.dtype = np.dtype(dtype)
        self.ndim, self.size, self.itemsize = len(self.shape), math.prod(self.shape), self.dtype.itemsize
        self.nbytes = self.size * self.itemsize

    reshape = viewing(np.ndarray.reshape)
    transpose = viewing(np.ndarray.transpose)
    swapaxes = viewing(np.ndarray.swapaxes)
    squeeze = viewing(np.ndarray.squeeze)
    diagonal = viewing(np.ndarray.diagonal)
    view = viewing(np.ndarray.view)
    T = property(viewing(np.transpose))
    real = property(viewing(np.real))
    imag = property(lambda self: self.real)
    clip = broadcasting(np.clip)
    round = broadcasting(np.round)
    conj = broadcasting(np.conj)
    sum = reducing(np.sum)
    prod = reducing(np.prod)
    mean = reducing(np.mean)
    max = reducing(np.max)
    min = reducing(np.min)
    any = reducing(np.any)
    all = reducing(np.all)
    argmax = reducing(np.argmax)
    argmin = reducing(np.argmin)
    cumsum = scanning(np.cumsum, None)
    cumprod = scanning(np.cumprod, None)
    argsort = scanning(np.argsort, -1)

    def astype(self, dtype: DTypeLike, **options: Any) -> ShapeOnly:
        return ShapeOnly(self.shape, dtype)

    def copy(self, order: str = "C") -> ShapeOnly:
        return self.astype(self.dtype)

    def ravel(self) -> ShapeOnly:
        return ShapeOnly(self.size, self.dtype)

    flatten = ravel

    def take(self, indices: Any, axis: int | None = None, **options: Any) -> ShapeOnly:
        return (
            self.ravel()[indices] if axis is None else self[(slice(None),) * (axis % self.ndim) + (indices,)]
        )

    def fill(self, value: object) -> None:
        pass

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> ShapeOnly:
        items = index if isinstance(index, tuple) else (index,)
        arrays = [each for each in items if isinstance(each, (ShapeOnly, np.ndarray))]
        if not arrays:
            return ShapeOnly(ghost(self)[index].shape, self.dtype)
        if any(each.dtype == bool for each in arrays):
            raise no_values()

        # Where do the index arrays' dimensions go? Ask NumPy with empty ones of two shapes, and compare.
        def shape_with(empty: Any) -> Shape:
            shape: Shape = ghost(self)[mapped(lambda _: empty, items, (ShapeOnly, np.ndarray))].shape
            return shape

        first, second = shape_with(np.empty((1, 0), int)), shape_with(np.empty((2, 0), int))
        place = next(dim for dim, (a, b) in enumerate(zip(first, second)) if a != b)
        picked = np.broadcast_shapes(*[each.shape for each in arrays])
        return ShapeOnly((*first[:place], *picked, *first[place + 2 :]), self.dtype)

    def __setitem__(self, index: Any, value: Any) -> None:
        """There is nothing to write, and an op has checked the shapes before its kernel writes."""

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None, **kwargs: Any
    ) -> Any:
        """NumPy hands over every call of a ufunc, such as `np.exp` or `+`, that has one of us in it."""
        if out is not None or method == "at":
            return out[0] if out else None
        if ufunc is np.matmul:
            left, right = args
            batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
            columns = right.shape[-1:] if right.ndim > 1 else ()
            return ShapeOnly((*batch, *left.shape[-2:-1], *columns), result_dtype(ufunc, left, right))
        if method == "__call__":
            return broadcasting(ufunc)(*args, **kwargs)
        rule = reducing(ufunc.reduce) if method == "reduce" else scanning(ufunc.accumulate, 0)
        return rule(*args, **{"axis": 0, **kwargs})

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise no_values()

    __bool__ = __int__ = __float__ = __index__ = item = tolist = nonzero = __array__
