"""The routines on which array libraries differ, as NumPy does them. PyTorch has a kernel for each device.

Every `Backend` has these methods, and that of CUDA or meta replaces those that do not suit it.
"""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from minitorch._runtime.twister import ParallelStream, Twister

Array: TypeAlias = Any  # a numpy.ndarray or a cupy.ndarray
Namespace: TypeAlias = Any  # the module numpy or cupy


def widened(array: Array) -> Array:
    """A half-precision array in float32, and any other as it is."""
    return array.astype(np.float32) if array.itemsize == 2 and array.dtype.kind not in "iu" else array


class Routines:
    """What kernels ask of their device, beyond the functions of `xp`."""

    xp: Namespace = np
    has_values = True  # not on the meta device
    random_stream: Callable[[int], Twister | ParallelStream] = Twister  # from a seed
    has_dropout_kernel = False  # whether torch's dropout draws its mask there without `bernoulli_`
    svd_driver: str | None = None  # the usual routine, if there is a choice
    lstsq_driver = "gelsy"

    def special(self) -> Namespace:
        """SciPy's special functions. Slow to import, so only when needed."""
        return importlib.import_module("scipy.special")

    def matmul(self, left: Array, right: Array) -> Array:
        """A matrix product. Half precision is multiplied, and returned, in float32."""
        left, right = fit_for_blas(left), fit_for_blas(right)
        if left.shape[-1] > 2048 and left.dtype == np.float32 and _is_small_product(left, right):
            return np.matmul(left, right, dtype=np.float64).astype(np.float32)
        return np.matmul(left, right)

    def apply(self, ufunc: str, operands: list[Array], out: Array) -> None:
        """Run a ufunc, given by name, into `out`. Half precision is computed in float32."""
        getattr(self.xp, ufunc)(*map(widened, operands), out=out, casting="unsafe")

    def reduce(self, array: Array, method: str, dims: tuple[int, ...], **options: Any) -> Array:
        """The "sum", "prod", "max", "min", "any" or "all" over some dimensions."""
        return getattr(array, method)(dims, **options)

    def arg_extreme(self, array: Array, method: str, dim: int | None) -> Array:
        """Where the first "max" or "min" is, or the first NaN. The dimension is kept."""
        return getattr(array, f"arg{method}")(dim, keepdims=True)

    def add_at(self, array: Array, index: Any, values: Array) -> None:
        """`array[index] += values`, where an index that comes twice is added to twice."""
        totals = widened(array)  # in bfloat16, 256 + 1 is 256
        np.add.at(totals, index, widened(values))
        if totals is not array:
            array[...] = totals

    def strict_linalg(self) -> contextlib.AbstractContextManager[Any]:
        """A block in which a routine of `xp.linalg` raises if it fails. NumPy's always do."""
        return contextlib.nullcontext()

    def solve_triangular(self, triangles: Array, right_sides: Array, upper: bool, unit: bool) -> Array:
        """Solve a batch of triangular systems. A zero on the diagonal gives infinities, not an error."""
        trsm = importlib.import_module("scipy.linalg").get_blas_funcs("trsm", (triangles,))
        solutions = np.empty(right_sides.shape, right_sides.dtype)
        for each in np.ndindex(triangles.shape[:-2]):
            solutions[each] = trsm(1, triangles[each], right_sides[each], lower=not upper, diag=unit)
        return solutions

    def finds(self, condition: Array) -> bool:
        """Whether any element is true, for a kernel that must know at once. On meta, none is."""
        return self.has_values and bool(condition.any())

    def require(self, holds: Array, error: type[Exception], message: str) -> None:
        """Raise unless every element of `holds` is true."""
        if not holds.all():
            raise error(message)

    def unless_refused(self, values: Array, harmless: Callable[[], Array]) -> Array:
        """What to write at indices that `require` has checked: the values, or else what changes nothing."""
        return values  # here a failed check has raised already

    def require_indices(self, indices: Array, count: int, message: str) -> None:
        """Raise unless all are in `range(count)`. The first that is not fills the message's `{}`."""
        outside = (indices < 0) | (indices >= count)
        if outside.any():
            raise IndexError(message.format(f" {indices[outside][0]}"))


def _is_small_product(left: Array, right: Array) -> bool:
    """OpenBLAS does not cut these into blocks, so it adds all the terms in one run and errors pile up."""
    return min(left.ndim, right.ndim) > 1 and bool(left.shape[-2] * left.shape[-1] * right.shape[-1] <= 10**6)


def fit_for_blas(array: Array) -> Array:
    """BLAS needs whole rows or columns. Given other strides, NumPy before 2.3 loops in place of copying."""
    if array.itemsize > 2 and array.flags.forc:
        return array
    array = widened(array)
    last_two = array.strides[-2:]
    return array if array.itemsize in last_two and 0 not in last_two else np.ascontiguousarray(array)
