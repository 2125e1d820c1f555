"""Descriptions of calls that belong to no library: tensors as NumPy data, and names as strings.

One description is built twice, once in each library, and printed as source when the two disagree.
PyTorch's counterpart is `SampleInput` in its internal test suite.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

WIDE_FLOATS = ("float32", "float64")
FLOATS = (*WIDE_FLOATS, "float16", "bfloat16")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8")
ALL = (*FLOATS, *INTEGERS, "bool")


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    """The NumPy type that carries values of `dtype`: float32 holds every bfloat16 exactly."""
    return np.dtype("float32" if dtype == "bfloat16" else dtype)


def rounded(values: Any, dtype: str) -> Array:
    """`values` as an array of numbers that `dtype` can hold."""
    with np.errstate(all="ignore"):
        array = np.asarray(values).astype(numpy_dtype(dtype))
    if dtype == "bfloat16":  # the upper half of a float32
        array.view(np.uint32)[...] &= 0xFFFF0000
    return array


def contiguous_strides(shape: Shape) -> Shape:
    """The strides of a row-major tensor."""
    strides, step = [], 1
    for side in reversed(shape):
        strides.append(step)
        step *= max(side, 1)
    return tuple(reversed(strides))


def span(shape: Shape, strides: Shape) -> int:
    """How many elements of storage a tensor reaches over."""
    return 1 + sum((side - 1) * stride for side, stride in zip(shape, strides)) if all(shape) else 0


@dataclass(frozen=True, eq=False)
class TensorSpec:
    """A tensor to build: a flat storage, and the window on it."""

    storage: Array
    dtype: str
    shape: Shape
    strides: Shape
    offset: int = 0
    differentiable: bool = True  # whether the gradient checks may ask for its gradient
    cpu: bool = False  # stays on the CPU whatever the device, as the lengths of a packed sequence do

    @staticmethod
    def of(values: Any, dtype: str, differentiable: bool = True, cpu: bool = False) -> TensorSpec:
        """A contiguous tensor with these values."""
        array = rounded(values, dtype)
        strides = contiguous_strides(array.shape)
        return TensorSpec(array.ravel(), dtype, array.shape, strides, 0, differentiable, cpu)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_plain(self) -> bool:
        """Whether the tensor is its whole storage, in order."""
        in_order = self.strides == contiguous_strides(self.shape)
        return in_order and self.offset == 0 and self.storage.size == math.prod(self.shape)

    @property
    def overlaps(self) -> bool:
        """Whether several elements share one place in memory, as after `expand`."""
        return any(side > 1 and stride == 0 for side, stride in zip(self.shape, self.strides))

    @property
    def values(self) -> Array:
        """The elements, as a view of the storage."""
        strides = [stride * self.storage.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(self.storage[self.offset :], self.shape, strides)

    def __repr__(self) -> str:
        layout = "" if self.is_plain else f", strides={self.strides}"
        return f"TensorSpec({self.values.tolist()}, {self.dtype}, shape={self.shape}{layout})"


@dataclass(frozen=True)
class Name:
    """An attribute of whichever library is running: `Name("float64")`, `Name("nn.functional.gelu")`."""

    path: str


@dataclass(frozen=True)
class Call:
    """The arguments of one call."""

    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)

    def tensors(self) -> list[TensorSpec]:
        """Every tensor among the arguments, once each, in order."""
        return list(dict.fromkeys(leaf for leaf in leaves(self) if isinstance(leaf, TensorSpec)))


def call(*args: Any, **kwargs: Any) -> Call:
    """Write a `Call` as the call itself would be written."""
    return Call(args, kwargs)


class Make:
    """The result of calling an attribute of the library: `Make("nn.LayerNorm", 4)`."""

    def __init__(self, path: str, /, *args: Any, **kwargs: Any) -> None:
        self.path, self.call = path, Call(args, kwargs)

    def __repr__(self) -> str:
        return f"Make({self.path!r}, {self.call})"


@dataclass(frozen=True)
class Placeholder:
    """Stands for an object that the check itself creates."""

    variable: str


OPTIMIZER = Placeholder("optimizer")  # the optimizer that a scheduler's check steps
DEVICE = Placeholder("device")  # the device under test, for ops that take no tensor


def leaves(tree: Any) -> Iterator[Any]:
    """Everything in a nest of calls, lists, tuples and dicts."""
    if isinstance(tree, Make):
        tree = tree.call
    if isinstance(tree, Call):
        tree = (tree.args, tree.kwargs)
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        for branch in tree:
            yield from leaves(branch)
    else:
        yield tree


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nest of lists, tuples and dicts, with `function` applied to everything in it."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)(map_leaves(function, branch) for branch in tree)
    return function(tree)
