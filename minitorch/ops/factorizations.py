"""Factorisations, by LAPACK or cuSOLVER, like PyTorch's `BatchLinearAlgebra.cpp`. The library needs two."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from minitorch.core import backend, dtypes
from minitorch.core.tensor_base import wrap
from minitorch.dispatch import primitive

if TYPE_CHECKING:
    from minitorch._tensor import Tensor


def _matrices(input: Tensor) -> backend.Array:
    if input.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(
            f"Low precision dtypes not supported in factorisations: convert {input.dtype} with .float()"
        )
    return input._array


@primitive()
def qr(input: Tensor) -> tuple[Tensor, Tensor]:
    """Orthonormal columns and an upper triangle whose product is the matrix. It has no derivative here."""
    q, r = backend.namespace(input.device).linalg.qr(_matrices(input))
    return wrap(q), wrap(r)


def _svd_backward(grads: list[Tensor | None], u: Tensor, s: Tensor, vh: Tensor) -> Tensor:
    """The derivative of `u @ diag(s) @ vh = a`, solved for `a`."""
    grad_u, grad_s, grad_vh = grads
    eye = s.new_ones(s.shape[-1]).diag()
    core = eye * (s * 0 if grad_s is None else grad_s).unsqueeze(-2)
    if grad_u is None and grad_vh is None:
        return u @ core @ vh
    grad_u, grad_vh = u * 0 if grad_u is None else grad_u, vh * 0 if grad_vh is None else grad_vh
    across, down = s.unsqueeze(-2), s.unsqueeze(-1)
    left, right = u.mT @ grad_u, vh @ grad_vh.mT
    core = core + ((left - left.mT) * across + down * (right - right.mT)) / (across**2 - down**2 + eye)
    outside = ((grad_u - u @ left) / across) @ vh + u @ ((grad_vh - right.mT @ vh) / down)
    return u @ core @ vh + outside


@primitive(node="LinalgSvdBackward0", outputs=("u", "s", "vh"), differentiable=3, input=_svd_backward)
def svd(input: Tensor) -> tuple[Tensor, ...]:
    """The reduced singular value decomposition, `u @ diag(s) @ vh`."""
    xp, matrices = backend.namespace(input.device), _matrices(input)
    backend.require(xp.isfinite(matrices), RuntimeError, "the SVD needs a matrix without non-finite values")
    if math.prod(input.shape) == 0:
        *batch, rows, columns = input.shape
        rank = min(rows, columns)
        return tuple(
            wrap(xp.zeros((*batch, *shape)), input.dtype)
            for shape in ((rows, rank), (rank,), (rank, columns))
        )
    return tuple(wrap(factor, input.dtype) for factor in xp.linalg.svd(matrices, full_matrices=False))
