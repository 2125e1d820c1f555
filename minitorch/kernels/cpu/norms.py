"""The norms and their gradient on NumPy.

The cost is the number of passes over the input. So these kernels work in one buffer, and sum with einsum,
which multiplies as it goes and is quick along short axes. Arrays are
(samples, groups, channels, positions).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from minitorch import Tensor
from minitorch._runtime.parallel import in_shares
from minitorch.core.backend import Array
from minitorch.core.tensor_base import wrap
from minitorch.dispatch import tuned
from minitorch.kernels.common.blocks import spans
from minitorch.kernels.common.norms import (
    OFF_CENTRE,
    as_parameter,
    as_result,
    as_sets,
    has_elements,
    scale_and_shift,
)
from minitorch.kernels.cpu.row_norms import are_short_rows
from minitorch.nn.functional import standardize
from minitorch.nn.functional.normalization import _scale_and_shift
from minitorch.nn.functional.standardize import Sets, Triple

PIECE = 1 << 18  # elements that are normalized together
LONG_RUN = 32  # elements of a group that must lie side by side, for pieces to pay
BLOCK = 1024  # einsum adds one term after another, and in float32 more than these would drift


def _suits(*arguments: Any) -> bool:
    return has_elements(*arguments) and not are_short_rows(*arguments)


def _sums(*factors: Array) -> Array:
    """Multiply one or two arrays, and sum along the last axis."""
    subscripts, length = "...i->..." if len(factors) == 1 else "...i,...i->...", factors[0].shape[-1]
    if length <= BLOCK:
        return np.einsum(subscripts, *factors)
    end = length - length % BLOCK
    blocks = np.einsum(
        subscripts, *(each[..., :end].reshape(*each.shape[:-1], -1, BLOCK) for each in factors)
    )
    rest = np.einsum(subscripts, *(each[..., end:] for each in factors))
    return (blocks.sum(-1, np.float64) + rest).astype(blocks.dtype)


def _set_means(sets: Sets, *factors: Array) -> Array:
    """The mean over each set of a product. The factors may have been summed over the positions already."""
    has_positions = factors[0].shape[3] > 1
    sums = _sums(_sums(*factors)) if has_positions else _sums(*(each[..., 0] for each in factors))
    if sets.across_batch:
        sums = sums.sum(0, np.float64, keepdims=True).astype(sums.dtype)
    return (sums / sets.size)[:, :, None, None]


def _over_samples(*factors: Array) -> Array:
    """The sum along the first of four axes, of which the last has size 1, maybe with a weight per set."""
    return _sums(*(each[..., 0].transpose(1, 2, 0) for each in factors))


def _spread(values: Array, x: Array) -> Array:
    """Repeat per-channel values to fill one sample of `x`: NumPy is twice as quick on long runs."""
    if len(values) > 1 or len(x) < 8 or x.shape[3] == 1:
        return values
    sample = np.empty_like(x[:1])
    sample[...] = values
    return sample


def _by_groups(kernel: Callable[..., tuple[Array, ...]], x: Array, *others: Array) -> tuple[Array, ...]:
    """Run `kernel` on a few groups at a time, which stay in the cache, and join what it returns for each."""
    pieces = spans(x.shape[1], x.size // x.shape[1], PIECE)
    if len(pieces) == 1 or x.strides[1] < LONG_RUN * x.itemsize:
        return kernel(x, *others)
    found = {}

    def work(share: Sequence[slice]) -> None:
        for piece in share:
            found[piece.start] = kernel(*(None if each is None else each[:, piece] for each in (x, *others)))

    in_shares(work, pieces)
    return tuple(np.concatenate(parts, 1) for parts in zip(*(found[piece.start] for piece in pieces)))


def _normalize(sets: Sets, eps: float, x: Array, y: Array, weight: Array, bias: Array) -> tuple[Array, Array]:
    """Fill `y`, and return the means and the variances."""
    mean = _set_means(sets, x) if sets.centred else np.zeros((*x.shape[:2], 1, 1), x.dtype)
    np.subtract(x, _spread(mean, x), out=y)
    var = _set_means(sets, y, y)
    if (mean * mean > OFF_CENTRE**2 * var).any():
        error = _set_means(sets, y)  # the deviations are small, so their own mean is accurate
        mean += error
        y -= error
        var = _set_means(sets, y, y)
    rstd = 1 / np.sqrt(var + eps)
    y *= _spread(rstd if weight is None else rstd * weight, y)
    if bias is not None:
        y += _spread(bias, y)
    return mean, var


def _gradients(
    sets: Sets, eps: float, x: Array, dx: Array, dy: Array, gain: Array, mean: Array, var: Array
) -> tuple[Array, Array]:
    """Fill `dx`, and return the gradients of the weight and the bias, as (1, groups, channels)."""
    rstd = 1 / np.sqrt(var + eps)
    np.subtract(x, _spread(mean, x), out=dx)
    # All four sums that follow start from these two over the positions.
    shifts = dy if x.shape[3] == 1 else _sums(dy)[..., None]
    stretches = dy * dx if x.shape[3] == 1 else _sums(dy, dx)[..., None]
    dbias = _over_samples(shifts)
    dweight = (
        _over_samples(stretches) * rstd[0, :, 0] if sets.across_batch else _over_samples(stretches, rstd)
    )

    if gain is None or x.shape[2] == 1:  # one weight for the whole set can wait until the end
        inner, scale = [], rstd if gain is None else rstd * gain
    else:
        inner, scale, dy = [gain], rstd, dy * gain
    dx *= _spread(-rstd * rstd * _set_means(sets, stretches, *inner), dx)
    if sets.centred:
        dx -= _spread(_set_means(sets, shifts, *inner), dx)
    dx += dy
    dx *= _spread(scale, dx)
    return dweight[None], dbias[None]


@tuned(standardize.native_layer_norm, "cpu", when=_suits)
@tuned(standardize.native_group_norm, "cpu", when=has_elements)
@tuned(standardize.native_batch_norm, "cpu", when=has_elements)
def forward(input: Tensor, weight: Tensor | None, bias: Tensor | None, sets: Sets, eps: float) -> Triple:
    x = as_sets(input, sets)
    y, parameters = np.empty_like(x), (as_parameter(weight, x, sets), as_parameter(bias, x, sets))
    mean, var = _by_groups(partial(_normalize, sets, eps), x, y, *parameters)
    return as_result(y, input, sets), wrap(mean), wrap(var)


@tuned(standardize._norm_backward, "cpu", when=_suits)
def backward(
    grad: Tensor, input: Tensor, weight: Tensor | None, mean: Tensor, var: Tensor, sets: Sets, eps: float
) -> Triple:
    x, dy = as_sets(input, sets), as_sets(grad, sets)
    dx, gain = np.empty_like(x), as_parameter(weight, x, sets)
    dweight, dbias = _by_groups(partial(_gradients, sets, eps), x, dx, dy, gain, mean._array, var._array)
    return as_result(dx, input, sets), wrap(dweight[0]), wrap(dbias[0])


tuned(_scale_and_shift, "cpu")(scale_and_shift)
