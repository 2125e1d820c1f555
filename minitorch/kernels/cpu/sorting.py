"""Sorting and selecting on NumPy, whose `sort` and `partition` of values are vectorised.

Its stable `argsort` is not. And `topk` and `median` need no sort of a whole row at all.
"""

from __future__ import annotations

import numpy as np

from minitorch import Tensor
from minitorch.core.backend import Array, widened
from minitorch.core.memory_formats import preserve_format
from minitorch.core.size import Shape
from minitorch.core.tensor_base import wrap
from minitorch.dispatch import tuned
from minitorch.ops import quantiles, searching, sorting
from minitorch.ops.extremes import picked
from minitorch.ops.layouts import format_strides
from minitorch.ops.sizes import replaced

LARGE = 1024  # elements, below which the extra calls cost more than they save
FEW = 4  # candidates, up to which comparing with each is quicker than NumPy's table


def _is_large(input: Tensor, *others: object) -> bool:
    return input.ndim > 0 and input.numel() >= LARGE


def _as_matrix(input: Tensor, dim: int) -> Array:
    """A row for each run along `dim`."""
    return np.ascontiguousarray(np.moveaxis(widened(input._array), dim, -1)).reshape(-1, input._shape[dim])


def _picked(input: Tensor, indices: Array, dim: int, keepdim: bool = True) -> tuple[Tensor, Tensor]:
    """`picked`, for indices into the rows of `_as_matrix`."""
    along_last = indices.reshape(*replaced(input._shape, dim), indices.shape[1])
    return picked(input, np.moveaxis(along_last, -1, dim), dim, keepdim)


def _keys(matrix: Array) -> Array | None:
    """Integers of 32 bits that sort as the elements do, if there are such."""
    if matrix.dtype == np.float32:
        bits = (matrix + 0).view(np.int32)  # the sum turns -0 into 0, its equal
        bits ^= (bits >> 31) & 0x7FFFFFFF  # a negative float is a sign and a size, so its order is reversed
        bits[np.isnan(matrix)] = 0x7FFFFFFF
        return bits
    fits = matrix.dtype.kind != "f" and matrix.min() >= -(2**31) and matrix.max() < 2**31
    return matrix if fits else None


def _stable_order(matrix: Array, descending: bool) -> Array:
    """Put each key above its index in one integer, and sort those: then ties keep their order."""
    if (keys := _keys(matrix)) is None or matrix.shape[1] > 2**32:
        return sorting.sorted_order(wrap(matrix), 1, descending)
    pairs = keys.astype(np.int64)
    if descending:
        np.invert(pairs, out=pairs)
    pairs <<= 32
    pairs += np.arange(matrix.shape[1])
    pairs.sort()
    pairs &= 2**32 - 1
    return pairs


@tuned(sorting._sort, "cpu", when=_is_large)
def sort(input: Tensor, dim: int, descending: bool) -> tuple[Tensor, ...]:
    strides = format_strides(preserve_format, input._shape, input._strides)
    pair = _picked(input, _stable_order(_as_matrix(input, dim), descending), dim)
    return tuple(wrap(each._array, strides=strides) for each in pair)


def _of_rank(matrix: Array, rank: int) -> Array:
    """A column of the values that sorting would put at `rank`."""
    return np.partition(matrix, rank)[:, [rank]]


def _best_places(matrix: Array, k: int, largest: bool) -> Array:
    """Where each row's best `k` are, from left to right. Of those that tie for last, the first get in."""
    last = _of_rank(matrix, matrix.shape[1] - k if largest else k - 1)
    chosen = matrix >= last if largest else matrix <= last
    if np.count_nonzero(chosen) > len(matrix) * k:
        ties = matrix == last
        chosen ^= ties
        chosen |= ties & (ties.cumsum(1) <= k - chosen.sum(1, keepdims=True))
    return np.flatnonzero(chosen).reshape(-1, k) % matrix.shape[1]


@tuned(sorting._topk, "cpu", when=_is_large)
def topk(input: Tensor, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    matrix = _as_matrix(input, dim)
    if k == 0:
        return _picked(input, np.empty((len(matrix), 0), np.int64), dim)
    if 4 * k > matrix.shape[1] or np.isnan(matrix.max()):
        return _picked(input, _stable_order(matrix, largest)[:, :k].copy(), dim)
    places = _best_places(matrix, k, largest)
    order = _stable_order(np.take_along_axis(matrix, places, 1), largest)
    return _picked(input, np.take_along_axis(places, order, 1), dim)


@tuned(quantiles._median_along, "cpu", when=_is_large)
def median_along(input: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    matrix = _as_matrix(input, dim)
    rank = (matrix.shape[1] - 1) // 2
    middle = _of_rank(matrix, rank)
    ties = matrix == middle
    places, tied = ties.argmax(1), np.flatnonzero(ties.sum(1) > 1)
    skipped = rank - (matrix[tied] < middle[tied]).sum(1, keepdims=True)  # ties that sort before the middle
    places[tied] = (ties[tied].cumsum(1) > skipped).argmax(1)
    if np.isnan(matrix.max()):
        missing = np.isnan(matrix)
        places = np.where(missing.any(1), missing.argmax(1), places)
    return _picked(input, places[:, None], dim, keepdim)


@tuned(quantiles._median, "cpu", when=_is_large)
def median(input: Tensor, dims: Shape) -> Tensor:
    return median_along(wrap(input._array.reshape(-1)), 0, keepdim=False)[0]


def _is_one_sorted_row(rows: Tensor, values: Tensor, right: bool) -> bool:
    """NumPy searches other places than the definition, which shows only if the row is out of order."""
    if rows.ndim != 1 or rows.numel() > max(64 * values.numel(), LARGE):  # looking would cost the most
        return False
    row = widened(rows._array)
    return bool((row[:-1] <= row[1:]).all() and not np.isnan(row[:1]).any())


@tuned(searching._bisect, "cpu", when=_is_one_sorted_row)
def bisect(rows: Tensor, values: Tensor, right: bool) -> Tensor:
    places = np.searchsorted(widened(rows._array), widened(values._array), "right" if right else "left")
    return wrap(places.astype(np.int64, copy=False))


@tuned(searching._isin, "cpu", when=lambda input, candidates: candidates.numel() <= FEW)
def isin(input: Tensor, candidates: Tensor) -> Tensor:
    """One comparison for each candidate, as when a language model looks for the end of its text."""
    found = np.zeros(input._shape, bool)
    for candidate in candidates._array.flat:
        found |= input._array == candidate
    return wrap(found)
