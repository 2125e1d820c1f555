"""Ways to give a weight its first values. Mirrors `torch.nn.init`, and draws the same random numbers.

An output of a layer sums `fan_in` inputs, so its variance is `fan_in` times that of one term. Unless
the weights shrink to match, signals grow or fade with every layer, and gradients (which sum `fan_out`
terms) do too. The Xavier and Kaiming schemes choose the variance that keeps them steady.

Every function fills its tensor in place, unseen by autograd, and returns it.
"""

from __future__ import annotations

import functools
import inspect
import math
import warnings
from typing import Any, TypeVar, cast

import minitorch
from minitorch import Generator, Tensor
from minitorch._compat.old_spellings import without_underscore
from minitorch.front_door import F
from minitorch.ops.factorizations import qr
from minitorch.overrides import handle_torch_function, has_torch_function_unary

__all__ = [
    "calculate_gain",
    "constant",
    "constant_",
    "dirac",
    "dirac_",
    "eye",
    "eye_",
    "kaiming_normal",
    "kaiming_normal_",
    "kaiming_uniform",
    "kaiming_uniform_",
    "normal",
    "normal_",
    "ones_",
    "orthogonal",
    "orthogonal_",
    "sparse",
    "sparse_",
    "trunc_normal_",
    "uniform",
    "uniform_",
    "xavier_normal",
    "xavier_normal_",
    "xavier_uniform",
    "xavier_uniform_",
    "zeros_",
]

Number = TypeVar("Number", float, Tensor)

_LINEAR_LAYERS = ["linear", *(f"{kind}{n}d" for kind in ("conv", "conv_transpose") for n in (1, 2, 3))]
_GAINS = {
    **dict.fromkeys(_LINEAR_LAYERS, 1),
    "sigmoid": 1,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def _overridable(function: F) -> F:
    """Let a `__torch_function__` make the call. Torch asks about four of these, and passes keywords alone."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def ask(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        if not has_torch_function_unary(tensor):
            return function(tensor, *args, **kwargs)
        call = signature.bind(tensor, *args, **kwargs)
        call.apply_defaults()
        return handle_torch_function(ask, (tensor,), **call.arguments)

    return cast(F, ask)


@_overridable
@minitorch.no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    return tensor.fill_(val)


@minitorch.no_grad()
def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return tensor.zero_()


@minitorch.no_grad()
def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return tensor.fill_(1)


@minitorch.no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Make a matrix the identity, so that a linear layer starts by passing its input on."""
    _require_matrix(tensor, "eye_")
    tensor.zero_().diagonal().fill_(1)
    return tensor


@minitorch.no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution's weight the identity: each channel copies the centre of its window."""
    if tensor.dim() not in (3, 4, 5):
        raise ValueError(f"dirac_ needs a tensor with 3, 4 or 5 dimensions, not {tensor.dim()}.")
    if tensor.shape[0] % groups:
        raise ValueError(f"The {tensor.shape[0]} output channels must be divisible by groups={groups}.")
    centres = tensor.zero_()[(..., *(size // 2 for size in tensor.shape[2:]))]
    for group in centres.chunk(groups):
        eye_(group)
    return tensor


@_overridable
@minitorch.no_grad()
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw uniformly from [a, b)."""
    return tensor.uniform_(a, b, generator=generator)


@_overridable
@minitorch.no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw from a normal distribution."""
    return tensor.normal_(mean, std, generator=generator)


@minitorch.no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from the part of a normal that lies in [a, b]. The bounds are values, not multiples of `std`."""
    if not a - 2 * std <= mean <= b + 2 * std:
        warnings.warn("The mean is more than 2 std from [a, b]: only a far tail is left.", stacklevel=3)
    mass = (math.erf((b - mean) / std / math.sqrt(2)) - math.erf((a - mean) / std / math.sqrt(2))) / 2

    def log_density(x: Number) -> Number:
        return -0.5 * ((x - mean) / std) ** 2

    def draw_normal() -> tuple[Tensor, Tensor]:
        values = minitorch.empty_like(tensor).normal_(mean, std, generator=generator)
        return values, (values < a) | (values > b)

    def draw_uniform() -> tuple[Tensor, Tensor]:
        # Keep each value with a chance of its density over the highest density in [a, b].
        values = minitorch.empty_like(tensor).uniform_(a, b, generator=generator)
        chance = minitorch.empty_like(tensor).uniform_(generator=generator)
        return values, chance.log() > log_density(values) - log_density(min(max(mean, a), b))

    # Rejection sampling. If [a, b] holds little of the mass, normal draws would nearly all miss it.
    draw = draw_normal if mass > 0.3 else draw_uniform
    values, rejected = draw()
    while not tensor.is_meta and rejected.any():
        redrawn, rejected_again = draw()
        values = minitorch.where(rejected, redrawn, values)
        rejected &= rejected_again
    return tensor.copy_(values)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights that makes up for what an activation takes from the signal."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"The negative_slope of leaky_relu must be a number, not {slope!r}.")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"Unsupported nonlinearity {nonlinearity!r}. Use leaky_relu, {', '.join(_GAINS)}.")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """How many inputs feed one output, and outputs one input, for a weight of shape (out, in, *window)."""
    if tensor.dim() < 2:
        raise ValueError(
            "Fan in and fan out are undefined for a tensor with fewer than 2 dimensions, such as a bias."
        )
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"The mode must be 'fan_in' or 'fan_out', not {mode!r}.")
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    return fan_in if mode.lower() == "fan_in" else fan_out


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan = _calculate_correct_fan(tensor, mode)
    return calculate_gain(nonlinearity, a) / math.sqrt(fan or 1)  # a fan of 0 leaves nothing to fill


@minitorch.no_grad()
def _uniform_with_std(tensor: Tensor, std: float, generator: Generator | None) -> Tensor:
    bound = math.sqrt(3) * std
    return tensor.uniform_(-bound, bound, generator=generator)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw uniformly, with variance `gain² * 2 / (fan_in + fan_out)` (Glorot and Bengio, 2010)."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


@minitorch.no_grad()
def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw from a normal with variance `gain² * 2 / (fan_in + fan_out)` (Glorot and Bengio, 2010)."""
    return tensor.normal_(0.0, _xavier_std(tensor, gain), generator=generator)


@_overridable
def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw uniformly, with variance `gain² / fan` (He et al., 2015). `a` is the leaky ReLU's slope."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@minitorch.no_grad()
def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw from a normal with variance `gain² / fan` (He et al., 2015). `a` is the leaky ReLU's slope."""
    return tensor.normal_(0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator=generator)


@minitorch.no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Draw a matrix whose rows or columns, whichever are fewer, are orthonormal (Saxe et al., 2013)."""
    if tensor.dim() < 2:
        raise ValueError(f"orthogonal_ needs a tensor with 2 or more dimensions, not {tensor.dim()}.")
    if tensor.numel() == 0:
        return tensor
    noise = tensor.new_empty(tensor.shape).normal_(generator=generator).flatten(1)
    wide = noise.shape[0] < noise.shape[1]
    q, r = qr(noise.t() if wide else noise)
    q = q * r.diagonal().sign()  # QR is free to choose these signs, and its choice is not a fair draw
    return tensor.copy_((q.t() if wide else q).reshape(tensor.shape) * gain)


@minitorch.no_grad()
def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None) -> Tensor:
    """Draw a matrix from a normal, then zero the fraction `sparsity` of each column (Martens, 2010)."""
    _require_matrix(tensor, "sparse_")
    rows, columns = tensor.shape
    tensor.normal_(0, std, generator=generator)
    for column in range(columns):
        tensor[minitorch.randperm(rows)[: math.ceil(sparsity * rows)], column] = 0
    return tensor


def _require_matrix(tensor: Tensor, function: str) -> None:
    if tensor.dim() != 2:
        raise ValueError(f"{function} needs a tensor with 2 dimensions, not {tensor.dim()}.")


constant = without_underscore(constant_)
dirac = without_underscore(dirac_)
eye = without_underscore(eye_)
kaiming_normal = without_underscore(kaiming_normal_)
kaiming_uniform = without_underscore(kaiming_uniform_)
normal = without_underscore(normal_)
orthogonal = without_underscore(orthogonal_)
sparse = without_underscore(sparse_)
uniform = without_underscore(uniform_)
xavier_normal = without_underscore(xavier_normal_)
xavier_uniform = without_underscore(xavier_uniform_)
