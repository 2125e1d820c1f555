"""GELU on NumPy, on pieces that stay in the cache. It keeps the cdf, which is most of backward's work."""

from __future__ import annotations

from functools import partial

import numpy as np

from minitorch import Tensor
from minitorch._runtime.parallel import in_chunks
from minitorch.core.backend import Array, widened
from minitorch.core.tensor_base import wrap
from minitorch.dispatch import tuned
from minitorch.kernels.common.layout import pointwise_result
from minitorch.nn.functional.activation import GELU_CUBIC, GELU_LINEAR, NORMAL_PEAK, _gelu, _gelu_backward

# Both kinds of GELU have cdf(x) = sigmoid(x * P(x * x)) for a polynomial P, given lowest power first.
# The first is the definition of the "tanh" kind. The second is a fit that is as good as float32 can tell.
TANH = (GELU_LINEAR, GELU_CUBIC)
FIT = (
    1.595769883,
    7.266616882e-2,
    -6.518948928e-5,
    -1.106126334e-4,
    7.929546251e-6,
    -2.645325515e-7,
    3.512554636e-9,
)


def _sigmoid_of_polynomial(polynomial: tuple[float, ...], x: Array, result: Array, cdf: Array) -> None:
    square = np.square(x, out=result)
    np.multiply(square, -polynomial[-1], out=cdf)
    for coefficient in polynomial[-2:0:-1]:  # Horner's rule, for -P
        cdf -= coefficient
        cdf *= square
    cdf -= polynomial[0]
    cdf *= x
    np.exp(cdf, out=cdf)
    cdf += 1
    np.divide(1, cdf, out=cdf)
    np.multiply(x, cdf, out=result)


@tuned(_gelu, "cpu", when=lambda input, approximate: input.ndim > 0)
def forward(input: Tensor, approximate: str) -> tuple[Tensor, Tensor]:
    x = widened(input._array)
    result, cdf = np.empty_like(x), np.empty(x.shape, x.dtype)
    if approximate == "none" and x.dtype == np.float64:
        from scipy.special import ndtr

        np.multiply(x, ndtr(x, out=cdf), out=result)
    else:
        in_chunks(partial(_sigmoid_of_polynomial, TANH if approximate == "tanh" else FIT), x, result, cdf)
    return pointwise_result(result, input), wrap(cdf)


@tuned(_gelu_backward, "cpu", when=lambda grad, input, kept, approximate: kept.numel() > 0)
def backward(grad: Tensor, input: Tensor, kept: Tensor, approximate: str) -> Tensor:
    def kernel(upstream: Array, x: Array, cdf: Array, slope: Array) -> None:
        np.square(x, out=slope)
        if approximate == "tanh":
            slope *= 3 * GELU_CUBIC
            slope += GELU_LINEAR
            slope *= cdf
            slope *= 1 - cdf
        else:
            slope *= -0.5
            np.exp(slope, out=slope)
            slope *= NORMAL_PEAK
        slope *= x
        slope += cdf
        slope *= upstream

    result = np.empty_like(kept._array)
    in_chunks(kernel, widened(grad._array), widened(input._array), kept._array, result)
    return pointwise_result(result, grad, input)
