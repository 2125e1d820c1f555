"""Attention a block of queries at a time, so that it stays in the cache.

The weights of all queries for all keys take memory that grows with the square of the length. Like PyTorch's
flash attention, these kernels hold one block of them at a time, and compute it again in the backward pass.
Arrays are (batch, heads, tokens, features). Weights are stored transposed, (batch, heads, keys, queries),
because NumPy reduces faster across rows than along them.
"""

from __future__ import annotations

import numpy as np

from minitorch import Tensor
from minitorch._routines import fit_for_blas
from minitorch.core.backend import Array, widened
from minitorch.core.devices import CPU
from minitorch.core.dtypes import HALF_PRECISION
from minitorch.core.dtypes import dtype as Dtype
from minitorch.core.memory_formats import preserve_format
from minitorch.core.tensor_base import allocate, wrap
from minitorch.dispatch import tuned
from minitorch.nn.functional.attention import _fused_attention, _fused_attention_backward
from minitorch.ops.layouts import format_strides

QUERIES_PER_BLOCK = 128
LONG_SUM = 2048  # BLAS adds one term after another, and in float32 more than these would drift


@tuned(_fused_attention, "cpu")
def forward(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, is_causal: bool, scale: float
) -> tuple[Tensor, Tensor]:
    """It keeps the weights if they are one block, and else nothing."""
    dtype, (query, key, value) = query._dtype, map(_widened, (query, key, value))
    where, output, blocks = query.device.backend, _empty_like(query), _blocks(query, is_causal)
    for queries, keys in blocks:
        weights = _weights(query, key, bias, is_causal, scale, queries, keys)
        _write_product(output._array[:, :, queries], weights.swapaxes(2, 3), value._array[:, :, keys])
    return _rounded(output, dtype), wrap(weights if len(blocks) == 1 else where.empty((0,), weights.dtype))


@tuned(_fused_attention_backward, "cpu")
def backward(
    grad: Tensor,
    kept: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    is_causal: bool,
    scale: float,
) -> tuple[Tensor, ...]:
    dtype, (grad, query, key, value) = query._dtype, map(_widened, (grad, query, key, value))
    matmul, grads = query.device.backend.matmul, tuple(map(_empty_like, (query, key, value)))
    grad_query, grad_key, grad_value = (each._array for each in grads)
    for queries, keys in _blocks(query, is_causal):
        weights, is_first = kept._array, queries.start == 0
        if not weights.size:
            weights = _weights(query, key, bias, is_causal, scale, queries, keys)
        _add_product(grad_value, keys, weights, grad._array[:, :, queries], is_first)
        grad_scores = matmul(value._array[:, :, keys], _scaled_columns(grad, queries, scale))
        _softmax_backward(grad_scores, weights)
        _add_product(grad_key, keys, grad_scores, query._array[:, :, queries], is_first)
        _write_product(grad_query[:, :, queries], grad_scores.swapaxes(2, 3), key._array[:, :, keys])
    return tuple(_rounded(each, dtype) for each in grads)


def _write_product(out: Array, left: Array, right: Array) -> None:
    """BLAS can write rows that lie apart, as those of one head do, which saves a copy."""
    if out.strides[-1] == out.itemsize and left.shape[-1] <= LONG_SUM:
        np.matmul(fit_for_blas(left), fit_for_blas(right), out=out)
    else:
        out[...] = CPU.backend.matmul(left, right)


def _add_product(total: Array, keys: slice, left: Array, right: Array, is_first: bool) -> None:
    """Add a block's share to a gradient. The first is written, which saves zeroing and reading the memory."""
    if is_first:
        _write_product(total[:, :, keys], left, right)
        total[:, :, left.shape[2] :] = 0
    else:
        total[:, :, keys] += CPU.backend.matmul(left, right)


def _blocks(query: Tensor, is_causal: bool) -> list[tuple[slice, slice]]:
    """Each block's queries, and the keys that they may see."""
    length, size = query._shape[2], QUERIES_PER_BLOCK
    bounds = [(start, min(start + size, length)) for start in range(0, length, size)]
    return [(slice(start, stop), slice(stop if is_causal else None)) for start, stop in bounds]


def _weights(
    query: Tensor,
    key: Tensor,
    bias: Tensor | None,
    is_causal: bool,
    scale: float,
    queries: slice,
    keys: slice,
) -> Array:
    where = query.device.backend
    scores = where.matmul(key._array[:, :, keys], _scaled_columns(query, queries, scale))
    if bias is not None:
        whole = (*query._shape[:3], key._shape[2])
        scores += where.xp.broadcast_to(bias._array, whole)[:, :, queries, keys].swapaxes(2, 3)
    _softmax(scores, queries.start if is_causal else scores.shape[2])
    return scores


def _softmax(scores: Array, last_visible: int) -> None:
    """Turn each column into weights, in place. Column j sees the rows up to `last_visible + j`."""
    if (diagonal := scores[:, :, last_visible:]).size:
        hidden = np.tri(diagonal.shape[2], diagonal.shape[3], -1, bool)
        np.fmin(diagonal, np.where(hidden, -np.inf, np.nan).astype(scores.dtype), out=diagonal)  # skips NaN
    # The two floors give a query that sees no key weights of 0, and not 0 / 0.
    scores -= scores.max(2, keepdims=True, initial=np.finfo(scores.dtype).min)
    np.exp(scores, out=scores)
    if scores.shape[2] <= LONG_SUM:
        totals = np.ones((1, scores.shape[2]), scores.dtype) @ scores
    else:
        totals = scores.sum(2, np.float64, keepdims=True).astype(scores.dtype)
    scores *= 1 / np.maximum(totals, 1)


def _softmax_backward(grad: Array, weights: Array) -> None:
    """Turn the gradient of the weights into that of the scores, in place."""
    # The weights add up to 1, so a second round takes off what the rounding of a long sum has left.
    for _ in range(1 if grad.shape[2] <= LONG_SUM else 2):
        grad -= np.einsum("bhkq,bhkq->bhq", grad, weights)[:, :, None]
    grad *= weights


def _scaled_columns(rows: Tensor, queries: slice, scale: float) -> Array:
    xp, columns = rows.device.backend.xp, rows._array[:, :, queries].swapaxes(2, 3)
    return xp.multiply(columns, float(scale), out=xp.empty(columns.shape, columns.dtype))


def _empty_like(tensor: Tensor) -> Tensor:
    strides = format_strides(preserve_format, tensor._shape, tensor._strides)
    return allocate(tensor._shape, strides, tensor._dtype, tensor._device)


def _widened(tensor: Tensor) -> Tensor:
    if tensor._dtype not in HALF_PRECISION:
        return tensor
    return wrap(
        widened(tensor._array), strides=format_strides(preserve_format, tensor._shape, tensor._strides)
    )


def _rounded(tensor: Tensor, dtype: Dtype) -> Tensor:
    return tensor if tensor._dtype is dtype else wrap(tensor._array, dtype, tensor._strides)
