"""Random probabilities of several categories, like `torch.distributions.Dirichlet`."""

from __future__ import annotations

from collections.abc import Sequence

import minitorch
from minitorch import Tensor
from minitorch.distributions import constraints
from minitorch.distributions.distribution import Distribution
from minitorch.distributions.gamma import draw_log_gamma
from minitorch.distributions.kl import register_kl

__all__ = ["Dirichlet"]


def _log_beta(concentration: Tensor) -> Tensor:
    """The logarithm of the constant that normalises the density."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


def _expected_logs(concentration: Tensor) -> Tensor:
    return concentration.digamma() - concentration.sum(-1, keepdim=True).digamma()


class Dirichlet(Distribution):
    """Vectors that sum to 1. Their mean is in proportion to `concentration`; the more, the less spread."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.ndim == 0:
            raise ValueError("`concentration` must be at least one-dimensional, with a number per category")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        # With every concentration under 1, each corner is a peak. Like torch, name the first.
        hollow = (self.concentration < 1).all(-1, keepdim=True)
        first = minitorch.arange(excess.shape[-1], device=excess.device) == 0
        excess = excess + (hollow & first)
        return excess / excess.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        logs = draw_log_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        limits = minitorch.finfo(self.concentration.dtype)  # at 0 and 1, the density may be infinite
        return logs.softmax(-1).to(self.concentration.dtype).clamp(limits.tiny, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return minitorch.xlogy(self.concentration - 1, value).sum(-1) - _log_beta(self.concentration)

    def entropy(self) -> Tensor:
        a = self.concentration
        return _log_beta(a) - ((a - 1) * _expected_logs(a)).sum(-1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlet_kl(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return _log_beta(b) - _log_beta(a) + ((a - b) * _expected_logs(a)).sum(-1)
