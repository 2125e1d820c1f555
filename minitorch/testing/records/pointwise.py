"""Records of the ops that work element by element: arithmetic, comparison and logic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minitorch.testing.cases import ALL, FLOATS, INTEGERS, Call, Shape, TensorSpec, call
from minitorch.testing.draw import Draw
from minitorch.testing.records import Op, Record, Sample

_BITS = (*INTEGERS, "bool")


def pointwise(name: str, sample: Sample, **options: Any) -> Op:
    """No element's result depends on another, so extreme values can stand among ordinary ones."""
    return Op(name, sample, extremes=True, **options)


def unary(d: Draw) -> Call:
    return call(d.tensor())


def within(low: float, high: float) -> Sample:
    """For a function of one tensor that is NaN outside a range: half of the samples stay inside it."""
    return lambda d: call(d.tensor() if d.boolean() else d.tensor(low=low, high=high))


def _partner(d: Draw, shape: Shape, dtypes: tuple[str, ...] = ALL) -> TensorSpec:
    """A tensor that broadcasts to `shape` (rarely not), and now and then has another dtype."""
    dtype = d.choice(*dtypes) if d.integer(0, 3) == 3 else d.dtype
    return d.tensor(d.shape() if d.rarely() else d.broadcastable(shape), dtype)


def _first(d: Draw, shape: Shape) -> TensorSpec:
    """Mostly of the whole shape, since an in-place op cannot grow its tensor."""
    return d.tensor(d.choice(shape, shape, d.broadcastable(shape)))


def two_tensors(d: Draw, dtypes: tuple[str, ...] = ALL) -> Call:
    shape = d.shape()
    first = _first(d, shape)
    return call(first, first if d.rarely() else _partner(d, shape, dtypes))


def with_number(d: Draw) -> Call:
    return call(d.tensor(), d.scalar())


def binary(d: Draw) -> Call:
    return d.choice(two_tensors, two_tensors, with_number)(d)


def number_first(d: Draw) -> Call:
    return call(d.scalar(), d.tensor())


def bitwise(d: Draw) -> Call:
    return call(d.tensor(), d.choice(1, 6, True)) if d.integer(0, 3) == 3 else two_tensors(d, _BITS)


def _shift(d: Draw) -> Call:
    x = d.tensor()
    return call(x, d.choice(d.integer(0, 7), d.tensor(d.broadcastable(x.shape), low=0, high=7)))


def _plus(sample: Sample, keywords: Callable[[Draw], dict[str, Any]]) -> Sample:
    return lambda d: Call(sample(d).args, keywords(d))


def _pair(d: Draw) -> Call:
    shape = d.shape(max_dims=2)
    first = d.tensor(shape)
    return call(first, d.choice(first, d.tensor(d.broadcastable(shape))))


def _fused(d: Draw) -> Call:
    shape = d.shape()
    return call(
        _first(d, shape), _partner(d, shape), _partner(d, shape), **d.some(value=d.choice(2, -1, 0.5))
    )


def _lerp(d: Draw) -> Call:
    shape = d.shape()
    weight = d.tensor(d.broadcastable(shape)) if d.boolean() else d.number(-0.5, 1.5)
    return call(_first(d, shape), d.tensor(d.broadcastable(shape)), weight)


def _clamp(d: Draw) -> Call:
    shape = d.shape()
    bounds = (
        (_partner(d, shape), _partner(d, shape))
        if d.boolean()
        else (d.choice(0, -1, 0.5, 2), d.choice(2, 1.0, 0))
    )
    return call(_first(d, shape), *d.choice(bounds, bounds, (bounds[0], None), (None, bounds[1]), ()))


def _where(d: Draw) -> Call:
    shape = d.shape()
    first, second = (d.scalar() if d.integer(0, 3) == 3 else _partner(d, shape) for _ in range(2))
    return call(d.tensor(shape) if d.rarely() else d.mask(d.broadcastable(shape)), first, second)


def _where_method(d: Draw) -> Call:
    shape = d.shape()
    return call(_first(d, shape), d.mask(d.broadcastable(shape)), d.choice(_partner(d, shape), d.scalar()))


def _any_destination(d: Draw) -> Call:
    """An `out` of any dtype, which may be an input itself."""
    shape = d.shape()
    first = d.tensor(shape, grad=False)
    out = d.choice(d.tensor(shape, d.choice(*ALL), grad=False), first)
    return call(first, d.tensor(d.broadcastable(shape), grad=d.rarely()), out=out)


def _alpha(d: Draw) -> dict[str, Any]:
    return d.some(alpha=d.choice(2, -3, 0.5))


def _tolerances(d: Draw) -> dict[str, Any]:
    return d.some(rtol=0.3, atol=0.7, equal_nan=True)


def _operators(*names: str) -> tuple[str, ...]:
    return tuple(f"Tensor.__{name}__" for name in names)


RECORDS: list[Record] = [
    pointwise("add", binary, sums=True),
    pointwise("sub", binary, also=("subtract",), sums=True),
    pointwise("mul", binary, also=("multiply",), sums=True),
    pointwise("mul", _any_destination, variants=False),
    pointwise(
        "div", _plus(binary, lambda d: d.some(rounding_mode=d.choice("floor", "trunc"))), also=("divide",)
    ),
    pointwise("true_divide", binary, sums=True),
    pointwise("floor_divide", binary, also=_operators("floordiv"), order=0),
    pointwise("remainder", binary, also=_operators("mod")),
    pointwise("fmod", binary),
    pointwise("pow", binary, also=_operators("pow")),
    pointwise("pow", lambda d: call(d.tensor(low=0, high=3), d.tensor(()))),
    pointwise("pow", number_first, variants=False),
    pointwise("atan2", two_tensors),
    pointwise("maximum", two_tensors, also=("max",)),
    pointwise("minimum", two_tensors, also=("min",)),
    pointwise("fmax", two_tensors, also=("fmin",)),
    pointwise("Tensor.__add__", binary, also=_operators("radd", "iadd")),
    pointwise("Tensor.__sub__", binary, also=_operators("rsub", "isub")),
    pointwise("Tensor.__mul__", binary, also=_operators("rmul", "imul")),
    pointwise("Tensor.__truediv__", binary, also=_operators("itruediv")),
    pointwise("Tensor.__rtruediv__", with_number),
    pointwise("Tensor.__rfloordiv__", with_number, order=0),
    pointwise("Tensor.__rmod__", with_number),
    pointwise("Tensor.__rpow__", with_number),
    pointwise("neg", unary, also=_operators("neg")),
    pointwise("abs", unary, also=_operators("abs")),
    pointwise("sign", unary),
    pointwise("square", unary),
    pointwise("reciprocal", unary),
    pointwise("sqrt", within(0, 4)),
    pointwise("rsqrt", within(0, 4)),
    pointwise("exp", unary),
    pointwise("expm1", unary),
    pointwise("log", within(0, 4)),
    pointwise("log2", within(0, 4)),
    pointwise("log10", within(0, 4)),
    pointwise("log1p", within(-1, 3)),
    pointwise("sin", unary),
    pointwise("cos", unary),
    pointwise("tan", unary),
    pointwise("asin", within(-1, 1), also=("arcsin",)),
    pointwise("acos", within(-1, 1), also=("arccos",)),
    pointwise("atan", unary, also=("arctan",)),
    pointwise("sinh", unary),
    Op("asinh", unary),
    Op("acosh", within(1, 4)),
    Op("atanh", within(-1, 1)),
    Op("deg2rad", unary, also=("rad2deg",)),
    pointwise("cosh", unary),
    pointwise("tanh", unary),
    pointwise("sigmoid", unary),
    pointwise("relu", unary),
    pointwise("erf", unary),
    pointwise("floor", unary),
    pointwise("ceil", unary),
    pointwise("trunc", unary),
    pointwise("frac", unary),
    pointwise("round", unary),
    Op("round", lambda d: call(d.tensor(), decimals=d.choice(1, 2, 0, -1)), dtypes=FLOATS),
    pointwise("nan_to_num", _plus(unary, lambda d: d.some(nan=2.0, posinf=5.0, neginf=-7.0))),
    pointwise("clamp", _clamp, also=("clip",)),
    pointwise("clamp_min", binary, also=("clamp_max",)),
    pointwise("where", _where, variants=False, sums=True),
    pointwise("Tensor.where", _where_method),
    # These take several steps, and whether an extreme overflows depends on their order.
    Op("add", _plus(binary, _alpha), also=("sub", "rsub")),
    Op("lerp", _lerp, dtypes=FLOATS, sums=True),
    Op("addcmul", _fused, sums=True),
    Op("addcdiv", _fused, sums=True),
    pointwise("eq", binary, also=_operators("eq")),
    pointwise("ne", binary, also=("not_equal", *_operators("ne"))),
    pointwise("lt", binary, also=("less", *_operators("lt"))),
    pointwise("le", binary, also=("less_equal", *_operators("le"))),
    pointwise("gt", binary, also=("greater", *_operators("gt"))),
    pointwise("ge", binary, also=("greater_equal", *_operators("ge"))),
    pointwise("equal", lambda d: d.choice(_pair, two_tensors)(d)),
    pointwise("isclose", _plus(_pair, _tolerances)),
    pointwise("allclose", _plus(_pair, _tolerances)),
    pointwise("isnan", unary),
    pointwise("isinf", unary),
    pointwise("isneginf", unary),
    pointwise("isposinf", unary),
    pointwise("isfinite", unary),
    pointwise("logical_and", two_tensors),
    pointwise("logical_or", two_tensors),
    pointwise("logical_xor", two_tensors),
    pointwise("logical_not", unary),
    pointwise("bitwise_and", bitwise, also=_operators("and", "iand"), dtypes=_BITS),
    pointwise("bitwise_or", bitwise, also=_operators("or", "ior"), dtypes=_BITS),
    pointwise("bitwise_xor", bitwise, also=_operators("xor", "ixor"), dtypes=_BITS),
    pointwise("Tensor.__rand__", lambda d: call(d.tensor(), 6), also=_operators("ror", "rxor"), dtypes=_BITS),
    pointwise("bitwise_left_shift", _shift, also=_operators("lshift"), dtypes=INTEGERS),
    pointwise("bitwise_right_shift", _shift, also=_operators("rshift"), dtypes=INTEGERS),
    pointwise("bitwise_not", unary, also=_operators("invert")),
]
