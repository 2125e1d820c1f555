"""Records of the ops that look at the same storage in another shape."""

from __future__ import annotations

import math
from typing import Any

from minitorch.testing.cases import Call, Shape, call, span
from minitorch.testing.draw import Draw
from minitorch.testing.records import Op, Record


def _refactored(d: Draw, shape: Shape) -> Shape:
    """Another shape with as many elements (rarely not)."""
    factors = [factor for side in shape for factor in ((2, 2) if side == 4 else (side,))]
    sides: list[int] = []
    for factor in d.permutation(factors) if d.boolean() else factors:
        sides += [sides.pop() * factor] if sides and d.boolean() else [factor]
    if d.boolean():
        sides.insert(d.integer(0, len(sides)), 2 if d.rarely() else 1)
    return tuple(sides)


def _with_unknown(d: Draw, shape: Shape) -> Shape:
    unknown = d.integer(0, 2 * len(shape))
    return tuple(-1 if axis == unknown else side for axis, side in enumerate(shape))


def _reshape(d: Draw) -> Call:
    x = d.tensor()
    return call(x, _with_unknown(d, _refactored(d, x.shape)))


def _reshape_as(d: Draw) -> Call:
    x = d.tensor()
    return call(x, d.tensor(_refactored(d, x.shape), grad=False))


def _unpacked(d: Draw, sample: Call) -> Call:
    """Methods also take their sizes as separate arguments."""
    x, sizes = sample.args
    return call(x, *sizes) if sizes and d.boolean() else sample


def _one_dim(d: Draw) -> Call:
    x = d.tensor()
    return call(x, d.dim(x))


def _two_dims(d: Draw) -> Call:
    x = d.tensor()
    return call(x, d.dim(x), d.dim(x))


def _flatten(d: Draw) -> Call:
    x = d.tensor()
    return call(x, **d.some(start_dim=d.dim(x), end_dim=d.dim(x)))


def _tensor_and_side(d: Draw) -> tuple[Any, int, int]:
    """A tensor (rarely 0-d), one of its dimensions, and that dimension's length."""
    x = d.tensor(d.shape(min_dims=int(not d.rarely()), max_dims=3, max_side=5))
    dim = d.dim(x)
    return x, dim, x.shape[dim] if dim < x.ndim and x.ndim else 1


def _unflatten(d: Draw) -> Call:
    x, dim, side = _tensor_and_side(d)
    return call(x, dim, _with_unknown(d, _refactored(d, (side, 1))))


def _squeeze(d: Draw) -> Call:
    x = d.tensor(d.shape(max_side=2))
    return d.choice(call(x), call(x, d.dim(x)), call(x, d.dims(x)))


def _unsqueeze(d: Draw) -> Call:
    x = d.tensor()
    return call(x, d.dim(x.ndim + 1))


def _permute(d: Draw) -> Call:
    x = d.tensor()
    order = [axis - d.choice(0, x.ndim) for axis in d.permutation(range(x.ndim))]
    return call(x, tuple([0, *order[1:]] if d.rarely() else order))


def _movedim(d: Draw) -> Call:
    x = d.tensor()
    source = d.dims(x)
    destination = tuple(d.permutation(range(max(x.ndim, 1)))[: len(source)])
    return d.choice(call(x, d.dim(x), d.dim(x)), call(x, source, destination))


def _narrow(d: Draw) -> Call:
    x, dim, side = _tensor_and_side(d)
    start = d.integer(0, side)
    return call(x, dim, start - d.choice(0, side), d.integer(0, side - start) + d.rarely())


def _select(d: Draw) -> Call:
    x, dim, side = _tensor_and_side(d)
    return call(x, dim, side if d.rarely() else d.integer(0, side - 1) - d.choice(0, side))


def _diagonal(d: Draw) -> Call:
    x = d.tensor(d.shape(min_dims=2 - d.rarely()))
    first, second = d.permutation(range(max(x.ndim, 2)))[:2]
    return call(x, d.choice(0, 1, -1, 2, -5), *d.choice((), (first, second), (first - x.ndim, d.dim(x))))


def _as_strided(d: Draw) -> Call:
    shape, offset = d.shape(max_dims=3, max_side=3), d.integer(0, 2)
    strides = tuple(d.integer(0, 4) for _ in shape)
    needed = max(offset + span(shape, strides) - d.rarely(), 0)
    return call(d.tensor((needed + d.choice(0, 2),), dense=True), shape, strides, *d.choice((offset,), ()))


def _expand(d: Draw) -> Call:
    shape = d.shape()
    x = d.tensor(d.shape() if d.rarely() else d.broadcastable(shape))
    return call(x, _with_unknown(d, shape))


def _expand_as(d: Draw) -> Call:
    other = d.tensor(grad=False)
    return call(d.tensor(d.broadcastable(other.shape)), other)


def _split(d: Draw) -> Call:
    x, dim, side = _tensor_and_side(d)
    first = d.integer(0, side)
    return call(x, d.choice(d.side(0, 4), [first, side - first + d.rarely()]), dim)


def _split_with_sizes(d: Draw) -> Call:
    x, dim, side = _tensor_and_side(d)
    first = d.integer(0, side)
    return call(x, [first, side - first + d.rarely()], dim)


def _chunk(d: Draw) -> Call:
    x, dim, _ = _tensor_and_side(d)
    return call(x, d.side(0, 4), dim)


def _unfold(d: Draw) -> Call:
    x, dim, side = _tensor_and_side(d)
    return call(x, dim, d.side(0, side) + d.rarely(), d.side(0, 3))


def _broadcastable_shapes(d: Draw) -> list[Shape]:
    shape = d.shape()
    return [d.shape() if d.rarely() else d.broadcastable(shape) for _ in range(d.integer(1, 3))]


def _resize(d: Draw) -> Call:
    x = d.tensor(dense=True, grad=False)
    count = math.prod(x.shape)  # no more than it has, as new elements would be arbitrary
    return call(x, d.choice(x.shape[::-1], (count,), (1, count // 2)))


RECORDS: list[Record] = [
    Op("reshape", _reshape),
    Op("Tensor.view", lambda d: _unpacked(d, _reshape(d)), also=("Tensor.reshape",)),
    Op("Tensor.view_as", _reshape_as, also=("Tensor.reshape_as",)),
    Op("flatten", _flatten),
    Op("unflatten", _unflatten),
    Op("ravel", lambda d: call(d.tensor())),
    Op("squeeze", _squeeze),
    Op("unsqueeze", _unsqueeze),
    Op("transpose", _two_dims, also=("swapaxes", "swapdims")),
    Op("t", lambda d: call(d.tensor(d.shape(max_dims=2 + d.rarely())))),
    Op("Tensor.T", lambda d: call(d.tensor()), also=("Tensor.mT", "Tensor.mH")),
    Op("permute", _permute),
    Op("Tensor.permute", lambda d: _unpacked(d, _permute(d))),
    Op("movedim", _movedim, also=("moveaxis",)),
    Op("narrow", _narrow),
    Op("select", _select),
    Op("diagonal", _diagonal),
    Op("as_strided", _as_strided),
    Op("broadcast_to", _expand, sums=True),
    Op("expand_copy", _expand),
    Op("Tensor.expand", lambda d: _unpacked(d, _expand(d))),
    Op("Tensor.expand_as", _expand_as),
    Op("split", _split),
    Op("split_with_sizes", _split_with_sizes),
    Op("chunk", _chunk),
    Op("unbind", _one_dim),
    Op("Tensor.unfold", _unfold),
    Op("broadcast_tensors", lambda d: call(*map(d.tensor, _broadcastable_shapes(d)))),
    Op("broadcast_shapes", lambda d: call(*_broadcastable_shapes(d))),
    Op("Tensor.resize_", _resize),
    Op(
        "Tensor.resize_as_",
        lambda d: call(d.tensor((2, 3), dense=True), d.tensor(d.shape(max_dims=2, max_side=2))),
        order=0,
    ),
]
