"""The nonlinearities of `torch.nn.functional`.

Most are primitives of one line, with the derivative above them, so that backward keeps one tensor for each
and not every step of the formula. ReLU, sigmoid, tanh and softmax are tensor ops.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import minitorch
from minitorch import Tensor, dispatch
from minitorch._autocast import autocasts
from minitorch.core.elementwise import elementwise
from minitorch.dispatch import POINTWISE, Out, composite, fused, primitive
from minitorch.nn.functional.precision import rounded_once, widened
from minitorch.ops.numbers import floats_only
from minitorch.ops.underivable import flat_in

__all__ = [
    "celu", "celu_", "elu", "elu_", "gelu", "glu", "gumbel_softmax", "hardshrink", "hardsigmoid", "hardswish",
    "hardtanh", "hardtanh_", "leaky_relu", "leaky_relu_", "log_softmax", "logsigmoid", "mish", "prelu",
    "relu", "relu6", "relu_", "selu", "selu_", "sigmoid", "silu", "softmax", "softmin", "softplus",
    "softshrink", "softsign", "tanh", "tanhshrink", "threshold", "threshold_",
]  # fmt: skip

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805  # from Klambauer et al., 2017
NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)  # the normal density at zero
GELU_LINEAR, GELU_CUBIC = 4 * NORMAL_PEAK, 4 * NORMAL_PEAK * 0.044715  # from Hendrycks and Gimpel, 2016


def _of_floats(name: str, formula: Callable[..., Any], input: Tensor, out: Out = None) -> Tensor:
    floats_only(input, name)
    return elementwise(formula, input, out=out)


@composite
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    return input.relu_() if inplace else input.relu()


@composite
def relu_(input: Tensor) -> Tensor:
    """`relu`, in place."""
    return input.relu_()


@composite
def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return input.sigmoid()


@composite
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return input.tanh()


@primitive(
    tags=POINTWISE,
    input=lambda grad, input, threshold: flat_in(input, grad.masked_fill(input <= threshold, 0)),
)
def _threshold(input: Tensor, threshold: float, value: float, *, out: Out = None) -> Tensor:
    return elementwise(lambda xp, x: xp.where(x <= threshold, x.dtype.type(value), x), input, out=out)


threshold_ = dispatch.inplace(_threshold)


@composite
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`x` where it exceeds `threshold`, else `value`."""
    return (threshold_ if inplace else _threshold)(input, threshold, value)


def _hardtanh_grad(grad: Tensor, input: Tensor, min_val: float, max_val: float) -> Tensor:
    return flat_in(input, grad.masked_fill((input <= min_val) | (input >= max_val), 0))


@primitive(tags=POINTWISE, input=_hardtanh_grad)
def _hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, *, out: Out = None) -> Tensor:
    if not input.is_floating_point():
        min_val, max_val = int(min_val), int(max_val)
        if input.dtype is minitorch.uint8 and min_val < 0:
            raise RuntimeError("hardtanh cannot clamp an unsigned tensor to a negative limit")
    return elementwise(lambda xp, x: x.clip(min_val, max_val), input, out=out)


hardtanh_ = dispatch.inplace(_hardtanh)


@composite
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Clamp to a range. Unlike `clamp`, the gradient is zero at the limits too."""
    if min_val > max_val:
        raise ValueError(f"min_val ({min_val}) cannot be greater than max_val ({max_val})")
    return (hardtanh_ if inplace else _hardtanh)(input, min_val, max_val)


@composite
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Clamp to the range from 0 to 6."""
    return hardtanh(input, 0.0, 6.0, inplace)


@primitive(
    tags=POINTWISE,
    input=lambda grad, input, negative_slope: flat_in(input, grad.where(input > 0, grad * negative_slope)),
)
def _leaky_relu(input: Tensor, negative_slope: float = 0.01, *, out: Out = None) -> Tensor:
    return _of_floats("leaky_relu", lambda xp, x: xp.where(x > 0, x, x * negative_slope), input, out)


leaky_relu_ = dispatch.inplace(_leaky_relu)


@composite
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where it is positive, else `negative_slope * x`."""
    return (leaky_relu_ if inplace else _leaky_relu)(input, negative_slope)


@primitive(
    tags=POINTWISE,
    input=lambda grad, input, weight: flat_in(input, grad.where(input > 0, grad * weight)),
    weight=lambda grad, input: (grad * input).masked_fill(input >= 0, 0),
)
def _prelu_kernel(input: Tensor, weight: Tensor) -> Tensor:
    return elementwise(lambda xp, x, slope: xp.where(x > 0, x, x * slope), input, weight)


@autocasts(cpu="lower", cuda="lower")
@composite
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """A leaky ReLU whose slope is a tensor: one number, or one for each channel (dimension 1)."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise RuntimeError(
            f"prelu takes one slope, or one for each of the input's {channels} channels, "
            f"but the weight has shape {list(weight.shape)}"
        )
    if weight.dtype != input.dtype:
        raise RuntimeError(f"prelu needs one dtype, but input is {input.dtype} and weight is {weight.dtype}")
    floats_only(input, "prelu")
    return _prelu_kernel(input, weight.reshape([weight.numel() if d == 1 else 1 for d in range(input.ndim)]))


@rounded_once
def _elu_grad(grad: Tensor, input: Tensor, alpha: float, scale: float, rate: float) -> Tensor:
    # The mask keeps the branch that is not taken finite, so that it cannot spoil a second derivative.
    curve = (input.masked_fill(input >= 0, 0) * rate).exp() * (alpha * scale * rate)
    return grad * curve.where(input <= 0, scale)


@primitive(tags=POINTWISE, input=_elu_grad)
def _elu(input: Tensor, alpha: float, scale: float, rate: float, *, out: Out = None) -> Tensor:
    return _of_floats("elu", lambda xp, x: scale * xp.where(x > 0, x, alpha * xp.expm1(x * rate)), input, out)


_elu_ = dispatch.inplace(_elu)


@composite
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
    return (_elu_ if inplace else _elu)(input, alpha, 1.0, 1.0)


@composite
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """An ELU scaled so that activations keep mean 0 and variance 1."""
    return (_elu_ if inplace else _elu)(input, SELU_ALPHA, SELU_SCALE, 1.0)


@composite
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x / alpha) - 1)`, whose slope is 1 at zero."""
    if alpha == 0:
        raise RuntimeError("celu divides by alpha, so alpha cannot be 0")
    return (_elu_ if inplace else _elu)(input, alpha, 1.0, 1 / alpha)


@composite
def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`elu`, in place."""
    return elu(input, alpha, inplace=True)


@composite
def selu_(input: Tensor) -> Tensor:
    """`selu`, in place."""
    return selu(input, inplace=True)


@composite
def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`celu`, in place."""
    return celu(input, alpha, inplace=True)


def _normal_cdf(x: Tensor, approximate: str) -> Tensor:
    if approximate == "tanh":  # sigmoid(2 * u) is (1 + tanh(u)) / 2
        return (x * (GELU_LINEAR + GELU_CUBIC * x * x)).sigmoid()
    return (1 + (x / math.sqrt(2)).erf()) / 2


@fused()
def _gelu_backward(grad: Tensor, input: Tensor, kept: Tensor, approximate: str) -> Tensor:
    x = widened(input)
    cdf = _normal_cdf(x, approximate)
    if approximate == "tanh":
        density = cdf * (1 - cdf) * (GELU_LINEAR + 3 * GELU_CUBIC * x * x)
    else:
        density = NORMAL_PEAK * (x * x / -2).exp()
    return (grad * (cdf + x * density)).to(input.dtype)


@fused(outputs=("result", "kept"), input=_gelu_backward)
def _gelu(input: Tensor, approximate: str) -> tuple[Tensor, Tensor]:
    """`kept` is where a tuned kernel leaves what its own backward can use. The definition needs nothing."""
    x = widened(input)
    return (x * _normal_cdf(x, approximate)).to(input.dtype), x.new_empty(0)


@composite
def gelu(input: Tensor, *, approximate: str = "none") -> Tensor:
    """`x` times the probability that a standard normal variable is below `x`.

    `approximate="tanh"` is the slightly different curve that GPT-2 was trained with.
    """
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"approximate must be either 'none' or 'tanh', not {approximate!r}")
    floats_only(input, "gelu")
    return _gelu(input, approximate)[0]


@rounded_once
def _silu_grad(grad: Tensor, input: Tensor) -> Tensor:
    gate = input.sigmoid()
    return grad * gate * (1 + input * (1 - gate))


@primitive(tags=POINTWISE, input=_silu_grad)
def _silu(input: Tensor, *, out: Out = None) -> Tensor:
    return _of_floats("silu", lambda xp, x: x / (1 + xp.exp(-x)), input, out)


_silu_ = dispatch.inplace(_silu)


@composite
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`, also known as swish."""
    return (_silu_ if inplace else _silu)(input)


@rounded_once
def _mish_grad(grad: Tensor, input: Tensor) -> Tensor:
    gate = _softplus(input, 1.0, 20.0).tanh()
    return grad * (gate + input * input.sigmoid() * (1 - gate * gate))


@primitive(tags=POINTWISE, input=_mish_grad)
def _mish(input: Tensor, *, out: Out = None) -> Tensor:
    return _of_floats("mish", lambda xp, x: x * xp.tanh(xp.log1p(xp.exp(x))), input, out)


_mish_ = dispatch.inplace(_mish)


@composite
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return (_mish_ if inplace else _mish)(input)


@primitive(tags=POINTWISE, input=lambda grad, input: (grad / 6).where(input.abs() < 3, 0))
def _hardsigmoid(input: Tensor, *, out: Out = None) -> Tensor:
    return _of_floats("hardsigmoid", lambda xp, x: (x + 3).clip(0, 6) / 6, input, out)


_hardsigmoid_ = dispatch.inplace(_hardsigmoid)


@composite
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """A straight ramp from 0 at -3 to 1 at 3."""
    return (_hardsigmoid_ if inplace else _hardsigmoid)(input)


@rounded_once
def _hardswish_grad(grad: Tensor, input: Tensor) -> Tensor:
    return (grad * (input / 3 + 0.5).where(input < 3, 1)).masked_fill(input <= -3, 0)


@primitive(tags=POINTWISE, input=_hardswish_grad)
def _hardswish(input: Tensor, *, out: Out = None) -> Tensor:
    return _of_floats("hardswish", lambda xp, x: x * (x + 3).clip(0, 6) / 6, input, out)


_hardswish_ = dispatch.inplace(_hardswish)


@composite
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return (_hardswish_ if inplace else _hardswish)(input)


@rounded_once
def _softplus_grad(grad: Tensor, input: Tensor, beta: float, threshold: float) -> Tensor:
    return grad.where(input * beta > threshold, grad * (input * beta).sigmoid())


@primitive(tags=POINTWISE, input=_softplus_grad)
def _softplus(input: Tensor, beta: float, threshold: float) -> Tensor:
    return _of_floats(
        "softplus", lambda xp, x: xp.where(x * beta > threshold, x, xp.log1p(xp.exp(x * beta)) / beta), input
    )


@autocasts(cuda="float32")
@composite
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, a smooth ReLU. It is just `x` once `beta * x` passes `threshold`."""
    return _softplus(input, beta, threshold)


@primitive(tags=POINTWISE, input=rounded_once(lambda grad, input: grad * (-input).sigmoid()))
def log_sigmoid(input: Tensor) -> Tensor:
    return _of_floats("logsigmoid", lambda xp, x: xp.minimum(x, 0) - xp.log1p(xp.exp(-abs(x))), input)


@composite
def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    return log_sigmoid(input.contiguous())


def _shrink_grad(grad: Tensor, input: Tensor, lambd: float) -> Tensor:
    return flat_in(input, grad.masked_fill(input.abs() <= lambd, 0))


@primitive(tags=POINTWISE, input=_shrink_grad)
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Zero the values within `lambd` of zero."""
    return elementwise(
        lambda xp, x, near: xp.where(abs(x) <= near, 0, x), floats_only(input, "hardshrink"), lambd
    )


@primitive(tags=POINTWISE, input=_shrink_grad)
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Move each value towards zero by `lambd`, stopping there."""
    if lambd < 0:
        raise RuntimeError(f"softshrink needs a lambda of 0 or more, but got {lambd}")
    return _of_floats("softshrink", lambda xp, x: x - x.clip(-lambd, lambd), input)


@composite
def softsign(input: Tensor) -> Tensor:
    """`x / (1 + |x|)`."""
    return input / (1 + input.abs())


@composite
def tanhshrink(input: Tensor) -> Tensor:
    """`x - tanh(x)`."""
    return input - input.tanh()


@composite
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of `dim`, gated by the sigmoid of the second half."""
    if input.ndim == 0 or input.size(dim) % 2:
        raise RuntimeError(
            f"glu halves dimension {dim}, which must be even, but got shape {list(input.shape)}"
        )
    floats_only(input, "glu")
    values, gates = widened(input).chunk(2, dim)
    return (values * gates.sigmoid()).to(input.dtype)


def _softmax_dim(input: Tensor, dim: int | None, stacklevel: int) -> int:
    if dim is not None:
        return dim
    guess = 0 if input.ndim in (0, 1, 3) else 1
    message = (
        f"Implicit dimension choice for softmax is deprecated: dim={guess} was guessed. Pass dim yourself"
    )
    warnings.warn(message, stacklevel=stacklevel)
    return guess


@composite
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: minitorch.dtype | None = None
) -> Tensor:
    """Turn scores into probabilities that sum to 1 along `dim`."""
    return input.softmax(_softmax_dim(input, dim, _stacklevel), dtype=dtype)


@composite
def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: minitorch.dtype | None = None
) -> Tensor:
    """The softmax of the negated scores."""
    return softmax(-input, dim, _stacklevel + 1, dtype)


@composite
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: minitorch.dtype | None = None
) -> Tensor:
    """The logarithm of the softmax, without overflow."""
    return input.log_softmax(_softmax_dim(input, dim, _stacklevel), dtype=dtype)


@composite
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable sample of a class: nearly one-hot for a small `tau`, and exactly so if `hard`.

    `eps` has no effect, here or in torch.
    """
    noise = -logits.new_empty(logits.shape).exponential_().log()
    soft = ((logits + noise) / tau).softmax(dim)
    if not hard:
        return soft
    winner = soft.new_zeros(soft.shape).scatter_(dim, soft.argmax(dim, keepdim=True), 1.0)
    return winner - soft.detach() + soft  # the value of `winner`, with the gradient of `soft`
