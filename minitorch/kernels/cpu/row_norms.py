"""Layer and RMS norm on NumPy, where each set is a row of a matrix and BLAS can do all the sums.

`norms.py` serves the other norms, and these too when their rows are very long.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from minitorch import Tensor
from minitorch.core.backend import Array, widened
from minitorch.core.tensor_base import wrap
from minitorch.dispatch import tuned
from minitorch.kernels.common.blocks import spans
from minitorch.kernels.common.norms import OFF_CENTRE, as_result
from minitorch.nn.functional import standardize
from minitorch.nn.functional.standardize import Sets, Triple

LONGEST = 4096  # elements of a row; in float32 the sum of more would drift
ROWS_AT_ONCE = 1024  # and so would that of a longer column


def are_short_rows(*arguments: Any) -> bool:
    """Whether each set is one row of at most `LONGEST` elements."""
    *tensors, sets, eps = arguments
    rows, groups, width, positions = sets.shape
    return groups == positions == 1 and rows > 0 and 0 < width <= LONGEST and not sets.across_batch


def _as_rows(tensor: Tensor, width: int) -> Array:
    """Without gaps, since only then does BLAS keep several partial sums."""
    return np.ascontiguousarray(widened(tensor._array)).reshape(-1, width)


@tuned(standardize.native_layer_norm, "cpu", when=are_short_rows)
def forward(input: Tensor, weight: Tensor | None, bias: Tensor | None, sets: Sets, eps: float) -> Triple:
    width = sets.shape[2]
    x = _as_rows(input, width)
    ones = np.ones(width, x.dtype)
    mean = np.vecdot(x, ones) / width if sets.centred else np.zeros(len(x), x.dtype)
    y = x - mean[:, None]
    var = np.vecdot(y, y) / width
    if np.count_nonzero(mean * mean > OFF_CENTRE**2 * var):
        error = np.vecdot(y, ones) / width  # the deviations are small, so their own mean is accurate
        mean += error
        y -= error[:, None]
        var = np.vecdot(y, y) / width
    y *= (1 / np.sqrt(var + eps))[:, None]
    if weight is not None:
        y *= _as_rows(weight, width)
    if bias is not None:
        y += _as_rows(bias, width)
    return as_result(y, input, sets), wrap(mean.reshape(-1, 1, 1, 1)), wrap(var.reshape(-1, 1, 1, 1))


@tuned(standardize._norm_backward, "cpu", when=are_short_rows)
def backward(
    grad: Tensor, input: Tensor, weight: Tensor | None, mean: Tensor, var: Tensor, sets: Sets, eps: float
) -> Triple:
    width = sets.shape[2]
    dy, rstd = _as_rows(grad, width), 1 / np.sqrt(_as_rows(var, 1) + eps)
    gain = np.ones(width, dy.dtype) if weight is None else _as_rows(weight, width)[0].astype(dy.dtype)
    dx = _as_rows(input, width) - _as_rows(mean, 1)
    scratch = dy * dx
    runs = spans(len(dy), 1, ROWS_AT_ONCE)
    dweight = sum((rstd[run].T @ scratch[run]).astype(np.float64) for run in runs)
    dbias = sum((np.ones_like(rstd[run].T) @ dy[run]).astype(np.float64) for run in runs)

    dx *= np.vecdot(scratch, gain)[:, None] * (rstd * rstd / -width)
    if sets.centred:
        dx -= np.vecdot(dy, gain)[:, None] / width
    dx += np.multiply(dy, gain, out=scratch)
    dx *= rstd
    return as_result(dx, input, sets), wrap(dweight, var._dtype), wrap(dbias, var._dtype)
