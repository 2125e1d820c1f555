"""Records of the methods that copy, convert or describe a tensor."""

from __future__ import annotations

import copy
import operator
import pickle
from typing import Any

from minitorch.testing.cases import ALL, Call, Name, TensorSpec, call
from minitorch.testing.draw import Draw
from minitorch.testing.records import Op, Record


def _methods(names: str) -> tuple[str, ...]:
    return tuple(f"Tensor.{name}" for name in names.split())


def _tensor(d: Draw) -> Call:
    return call(d.tensor())


def _convertible(d: Draw, dtype: str | None = None, shape: tuple[int, ...] | None = None) -> TensorSpec:
    """C leaves it undefined what an integer type makes of a float that it cannot hold."""
    return d.tensor(shape, dtype, low=0, high=100)


def _with_format(d: Draw, *formats: str) -> Call:
    x = d.tensor(d.choice(d.shape(), d.shape(4, 4), d.shape(5, 5, max_side=2)))
    layouts = ("contiguous_format", "channels_last_3d" if x.ndim == 5 else "channels_last", *formats)
    return call(x, **d.some(memory_format=Name(d.choice(*layouts))))


def _to(d: Draw) -> Call:
    target = d.choice(d.dtype, *ALL)
    return call(
        _convertible(d), d.choice(Name(target), d.tensor((), target, grad=False)), **d.some(copy=True)
    )


def _copy(d: Draw) -> Call:
    x = d.tensor()
    return call(
        x, _convertible(d, d.choice(d.dtype, *ALL), d.shape() if d.rarely() else d.broadcastable(x.shape))
    )


def _mostly_one_element(d: Draw) -> Call:
    return call(d.tensor(d.shape(max_side=4 if d.rarely() else 1), grad=False))


def _maybe_dim(d: Draw) -> Call:
    x = d.tensor(d.shape(min_side=2))
    return call(x, *d.choice((), (d.dim(x),)))


def _pickled(library: Any, x: Any) -> Any:
    return pickle.loads(pickle.dumps(x))


RECORDS: list[Record] = [
    Op("clone", lambda d: _with_format(d, "preserve_format"), extremes=True),
    Op("Tensor.contiguous", _with_format, also=_methods("is_contiguous")),
    Op("Tensor.to", _to),
    Op("Tensor.to", lambda d: _with_format(d, "preserve_format")),
    Op("Tensor.type", lambda d: call(_convertible(d), Name(d.choice(*ALL)))),
    Op("Tensor.type_as", lambda d: call(_convertible(d), d.tensor((), d.choice(*ALL), grad=False))),
    Op("Tensor.float", _tensor, also=_methods("double half bfloat16 bool"), extremes=True),
    Op("Tensor.long", lambda d: call(_convertible(d)), also=_methods("int short char byte")),
    Op("Tensor.long", lambda d: call(d.tensor(specials=False)), also=_methods("int short")),
    Op("Tensor.copy_", _copy),
    Op("Tensor.fill_", lambda d: call(d.tensor(), d.choice(2, 1.5, True, 300, _convertible(d, shape=())))),
    Op("Tensor.zero_", _tensor),
    Op("detach", _tensor, also=_methods("detach data"), variants=False),
    Op("Tensor.item", _mostly_one_element, also=_methods("__bool__ __float__"), extremes=True),
    Op("Tensor.__int__", _mostly_one_element, specials=False),
    Op("Tensor.__index__", _mostly_one_element, run=lambda library, x: operator.index(x), specials=False),
    Op("Tensor.tolist", lambda d: call(d.tensor(d.shape(max_dims=3, max_side=2))), extremes=True),
    Op("Tensor.__iter__", _tensor, run=lambda library, x: list(x)),
    Op("Tensor.__contains__", lambda d: call(d.tensor(), d.scalar())),
    Op("Tensor.__deepcopy__", _tensor, run=lambda library, x: copy.deepcopy(x), order=0),
    Op("Tensor.__reduce_ex__", _tensor, run=_pickled, order=0),
    Op("Tensor.size", _maybe_dim, also=_methods("stride")),
    Op(
        "numel",
        _tensor,
        also=(
            "is_complex",
            "is_floating_point",
            "is_tensor",
            *_methods("dim ndim ndimension is_complex nelement shape __len__"),
        ),
    ),
    Op("Tensor.element_size", _tensor, also=_methods("itemsize nbytes storage_offset dtype is_leaf")),
    Op("result_type", lambda d: call(d.tensor(), d.choice(d.tensor(dtype=d.choice(*ALL)), d.scalar()))),
    Op("promote_types", lambda d: call(Name(d.dtype), Name(d.choice(*ALL))), also=("can_cast",)),
]
