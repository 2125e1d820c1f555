"""The distribution of the largest of many draws, like `torch.distributions.Gumbel`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import minitorch
from minitorch import Tensor
from minitorch.distributions import constraints
from minitorch.distributions.distribution import Distribution
from minitorch.distributions.kl import register_kl
from minitorch.distributions.utils import broadcast_all

__all__ = ["Gumbel"]

EULER = 0.5772156649015329  # the mean, for a `loc` of 0 and a `scale` of 1


class Gumbel(Distribution):
    """Add its draws to logits and take the `argmax`, and you have drawn from their softmax."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc + EULER * self.scale

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return (math.pi * self.scale) ** 2 / 6

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        limits = minitorch.finfo(self.loc.dtype)  # 0 and 1 themselves are infinitely far out
        fractions = self.loc.new_empty(self._extended_shape(sample_shape)).uniform_()
        return self.icdf(limits.tiny + fractions * (1 - limits.eps))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        distance = (value - self.loc) / self.scale
        return -distance - (-distance).exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return (-((self.loc - value) / self.scale).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + EULER + 1


@register_kl(Gumbel, Gumbel)
def _gumbel_kl(p: Gumbel, q: Gumbel) -> Tensor:
    ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return shift - ratio.log() + EULER * (ratio - 1) + ((1 + ratio).lgamma() - shift).exp() - 1
