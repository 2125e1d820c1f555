"""Two exponential tails, back to back, like `torch.distributions.Laplace`."""

from __future__ import annotations

from collections.abc import Sequence

import minitorch
from minitorch import Tensor
from minitorch.distributions import constraints
from minitorch.distributions.distribution import Distribution
from minitorch.distributions.kl import register_kl
from minitorch.distributions.utils import broadcast_all

__all__ = ["Laplace"]


class Laplace(Distribution):
    """The distribution whose density falls by a factor of e with each `scale` of distance from `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        lowest = minitorch.finfo(self.loc.dtype).eps - 1  # -1 itself is infinitely far out
        return self._at(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_(lowest, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -(value - self.loc).abs() / self.scale - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        distance = (value - self.loc) / self.scale
        return (1 - distance.sign() * (-distance.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._at(2 * value - 1)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()

    def _at(self, place: Tensor) -> Tensor:
        """The outcome at a place from -1, the end of the left tail, to 1, the end of the right."""
        return self.loc - self.scale * place.sign() * (-place.abs()).log1p()


@register_kl(Laplace, Laplace)
def _laplace_kl(p: Laplace, q: Laplace) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-distance / p.scale).exp() + distance / q.scale - ratio.log() - 1
