"""A random probability, like `torch.distributions.Beta`."""

from __future__ import annotations

from collections.abc import Sequence

import minitorch
from minitorch import Tensor
from minitorch.distributions import constraints
from minitorch.distributions.dirichlet import Dirichlet
from minitorch.distributions.distribution import Distribution
from minitorch.distributions.kl import kl_divergence, register_kl
from minitorch.distributions.utils import broadcast_all

__all__ = ["Beta"]


class Beta(Distribution):
    """The first of the two shares of a `Dirichlet`. `concentration1` draws it towards 1, the other to 0."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        super().__init__(self.concentration1.shape, validate_args=validate_args)

    @property
    def _shares(self) -> Dirichlet:
        return Dirichlet(minitorch.stack([self.concentration1, self.concentration0], -1), validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self._shares.mean[..., 0]

    @property
    def mode(self) -> Tensor:
        return self._shares.mode[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._shares.variance[..., 0]

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._shares.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._shares.log_prob(minitorch.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._shares.entropy()


@register_kl(Beta, Beta)
def _beta_kl(p: Beta, q: Beta) -> Tensor:
    return kl_divergence(p._shares, q._shares)
