"""`Draw`: the vocabulary in which a record says what arguments an op takes.

Every choice is a small integer, and 0 is always the simplest, so a failing example shrinks to few
dimensions, short sides, a contiguous layout and plain numbers. A tensor's elements come from one drawn seed
and not from a draw each, which makes generation many times faster.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from minitorch.testing.cases import FLOATS, Array, Shape, TensorSpec, contiguous_strides, rounded, span

T = TypeVar("T")

# Each float type's largest and smallest positive normal number.
_FLOAT_LIMITS = {
    "float16": (65504.0, 2.0**-14),
    "bfloat16": (3.3895313892515355e38, 2.0**-126),
    "float32": (3.4028234663852886e38, 2.0**-126),
    "float64": (1.7976931348623157e308, 2.0**-1022),
}
_SIMPLE_VALUES = (1.0, 2.0, -1.0, 0.5, 3.0, -2.0, 0.0)


def special_values(dtype: str, extremes: bool = True) -> list[Any]:
    """The values of a dtype at which implementations tend to part ways."""
    if dtype in FLOATS:
        largest, smallest = _FLOAT_LIMITS[dtype]
        far = [largest, -largest, smallest, 100.0, -100.0, 1e-4] if extremes else []
        return [math.nan, math.inf, -math.inf, 0.0, -0.0, *far]
    limits = np.iinfo(dtype)
    lowest = limits.min + (limits.bits >= 32)  # the very lowest, divided by -1, kills torch's process
    return [limits.max, lowest, limits.max - 1, 0] if extremes else [0]


@dataclass
class Draw:
    """Draws the arguments of one example. `below(n)` is the source of choices: an integer in `range(n)`."""

    below: Callable[[int], int]
    dtype: str = "float32"
    specials: bool = False
    extremes: bool = False

    def integer(self, low: int, high: int) -> int:
        """An integer from `low` to `high`, both included."""
        return low + self.below(high - low + 1) if high > low else low

    def choice(self, *options: T) -> T:
        """One of the options; put the simplest first."""
        return options[self.integer(0, len(options) - 1)]

    def boolean(self) -> bool:
        return self.integer(0, 1) == 1

    def rarely(self) -> bool:
        """True one time in sixteen: the moment for an invalid argument."""
        return self.integer(0, 15) == 15

    def maybe(self, value: T) -> T | None:
        return value if self.boolean() else None

    def some(self, **keywords: Any) -> dict[str, Any]:
        """A subset of the keywords."""
        return {name: value for name, value in keywords.items() if self.boolean()}

    def permutation(self, items: Sequence[T]) -> list[T]:
        remaining = list(items)
        return [remaining.pop(self.integer(0, len(remaining) - 1)) for _ in items]

    def number(self, low: float, high: float) -> float:
        """A plain float from `low` to `high`."""
        return low + (high - low) * self.integer(0, 16) / 16

    def scalar(self) -> bool | int | float:
        """A Python number of any kind."""
        specials = (math.nan, math.inf, -math.inf) if self.specials else ()
        return self.choice(1, 2, 0, -1, 3, 0.5, 2.0, -1.5, 0.0, 0.1, True, False, *specials)

    def side(self, low: int = 0, high: int = 4) -> int:
        """The length of one dimension. It is seldom 0, as one empty side empties the whole tensor."""
        if low > 0 or high == 0:
            return self.integer(low, high)
        pick = self.integer(0, 20)
        return 0 if pick == 20 else 1 + pick * high // 20

    def shape(self, min_dims: int = 0, max_dims: int = 4, min_side: int = 0, max_side: int = 4) -> Shape:
        return tuple(self.side(min_side, max_side) for _ in range(self.integer(min_dims, max_dims)))

    def broadcastable(self, shape: Shape) -> Shape:
        """A shape that broadcasts to `shape`."""
        if not self.boolean():
            return shape
        return tuple(self.choice(side, 1) for side in shape[self.integer(0, len(shape)) :])

    def dim(self, of: TensorSpec | int) -> int:
        """An axis of a tensor (or of that many dimensions), rarely one out of range."""
        rank = max(of if isinstance(of, int) else of.ndim, 1)
        return rank if self.rarely() else self.integer(0, rank - 1) - self.choice(0, rank)

    def dims(self, of: TensorSpec | int) -> tuple[int, ...]:
        """One or more distinct axes."""
        rank = max(of if isinstance(of, int) else of.ndim, 1)
        axes = self.permutation(range(rank))[: self.integer(1, rank)]
        return tuple(axis - self.choice(0, rank) for axis in axes)

    def tensor(
        self,
        shape: Sequence[int] | None = None,
        dtype: str | None = None,
        *,
        low: float | None = None,
        high: float | None = None,
        grad: bool = True,
        specials: bool = True,
        distinct: bool = False,
        dense: bool = False,
    ) -> TensorSpec:
        """A tensor that is contiguous, permuted, sliced or expanded.

        `low` and `high` bound its values, `distinct` rules out ties, `dense` makes it contiguous, and
        `grad=False` keeps the gradient checks away from it.
        """
        shape = self.shape() if shape is None else tuple(shape)
        dtype = dtype or self.dtype
        strides, offset = (contiguous_strides(shape), 0) if dense else self.layout(shape, not distinct)
        count = offset + span(shape, strides)
        if distinct:
            values = self._distinct_values(count, dtype, low, high)
        else:
            values = self._values(count, dtype, low, high, specials and self.specials)
        return TensorSpec(rounded(values, dtype), dtype, shape, strides, offset, grad)

    def index(self, shape: Sequence[int], size: int) -> TensorSpec:
        """An int64 tensor of positions along a dimension of length `size`."""
        return self.tensor(shape, "int64", low=0, high=max(size - 1, 0))

    def mask(self, shape: Sequence[int]) -> TensorSpec:
        return self.tensor(shape, "bool")

    def constant(self, values: Any, dtype: str | None = None, cpu: bool = False) -> TensorSpec:
        """A tensor of exactly these values, which never requires grad."""
        return TensorSpec.of(values, dtype or self.dtype, differentiable=False, cpu=cpu)

    def layout(self, shape: Shape, may_overlap: bool = True) -> tuple[Shape, int]:
        """The strides and the offset of a tensor of this shape."""
        kind = self.choice(*["contiguous"] * 3, "permuted", "permuted", "sliced", "expanded")
        if kind == "contiguous" or not shape:
            return contiguous_strides(shape), int(kind == "sliced")
        chosen = self.integer(0, len(shape) - 1)
        axes = range(len(shape))
        innermost_first = self.permutation(axes) if kind == "permuted" else reversed(axes)
        strides, step = [0] * len(shape), 1
        for axis in innermost_first:
            if axis == chosen and kind == "expanded" and may_overlap:
                continue
            strides[axis] = step * 2 if axis == chosen and kind == "sliced" else step
            step = strides[axis] * max(shape[axis], 1)
        return tuple(strides), int(kind == "sliced")

    def _values(self, count: int, dtype: str, low: float | None, high: float | None, specials: bool) -> Array:
        bounded = low is not None or high is not None
        kind = self.choice("simple", "ties", "smooth", "smooth", *["special" if specials else "smooth"] * 2)
        seed = self.integer(0, 255)
        # A row for each element, so that a tensor keeps its first values when shrinking shortens it.
        fraction, is_special, which = np.random.default_rng(seed).random((count, 3)).T
        if dtype == "bool":
            return np.asarray(fraction < (1.0 if seed == 0 else 0.5))
        low, high = _bounds(dtype, low, high)
        values: Array
        if kind == "simple":
            simple = [value for value in _SIMPLE_VALUES if low <= value <= high] or [low, high]
            values = np.take(simple, np.arange(count) + seed, mode="wrap")
        elif dtype not in FLOATS:
            first, last = math.ceil(low), math.floor(high)
            values = first + (fraction * (last - first + 1)).astype(np.int64)
        else:
            values = low + (high - low) * (np.floor(fraction * 13) / 12 if kind == "ties" else fraction)
        if kind == "special" and not bounded:
            pool = np.array(special_values(dtype, self.extremes))
            values = np.where(is_special < 0.4, pool[(which * len(pool)).astype(np.int64)], values)
        return values

    def _distinct_values(self, count: int, dtype: str, low: float | None, high: float | None) -> Array:
        ranks = np.random.default_rng(self.integer(0, 255)).permutation(count)
        if dtype not in FLOATS:
            return ranks + int(low or 0)
        low, high = _bounds(dtype, low, high)
        return low + (high - low) * (ranks + 0.25) / max(count, 1)


def _bounds(dtype: str, low: float | None, high: float | None) -> tuple[float, float]:
    """Fill in the missing ends of a range of ordinary values."""
    if low is None:
        low = 0 if dtype == "uint8" else -3 if high is None else min(-3, high - 3)
    return low, max(3, low + 3) if high is None else high
