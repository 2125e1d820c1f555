"""A batch of distributions seen as one, like `torch.distributions.Independent`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from minitorch import Tensor
from minitorch.distributions import constraints
from minitorch.distributions.constraints import Constraint
from minitorch.distributions.distribution import Distribution
from minitorch.distributions.kl import kl_divergence, register_kl
from minitorch.distributions.utils import _sum_rightmost

__all__ = ["Independent"]


def _same_as_the_base(name: str) -> Any:
    return property(lambda self: getattr(self.base_dist, name), doc=f"The base distribution's `{name}`.")


class Independent(Distribution):
    """Moves the last dimensions of a batch into the event, so that `log_prob` sums over them.

    `Independent(Normal(loc, scale), 1)` is a normal distribution of vectors, with a diagonal covariance.
    """

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch_shape = base_distribution.batch_shape
        if not 0 <= reinterpreted_batch_ndims <= len(batch_shape):
            raise ValueError(
                f"reinterpreted_batch_ndims is {reinterpreted_batch_ndims}, but the batch is {batch_shape}"
            )
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample
        kept = len(batch_shape) - reinterpreted_batch_ndims
        super().__init__(
            batch_shape[:kept], batch_shape[kept:] + base_distribution.event_shape, validate_args
        )

    @property
    def support(self) -> Constraint | None:
        support = self.base_dist.support
        return support and constraints.independent(support, self.reinterpreted_batch_ndims)

    # Outcomes are laid out as before, so whatever has their shape is the base's own.
    mean = _same_as_the_base("mean")
    mode = _same_as_the_base("mode")
    variance = _same_as_the_base("variance")

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def _joint(self, of_each_part: Tensor) -> Tensor:
        """The probabilities of independent parts multiply, so whatever is made of their logarithms adds."""
        return _sum_rightmost(of_each_part, self.reinterpreted_batch_ndims)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._joint(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        return self._joint(self.base_dist.entropy())

    def expand(self, batch_shape: Sequence[int]) -> Self:
        expanded = super().expand(batch_shape)
        moved = self.event_shape[: self.reinterpreted_batch_ndims]
        expanded.base_dist = self.base_dist.expand(expanded.batch_shape + moved)
        return expanded

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


@register_kl(Independent, Independent)
def _independent_kl(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError(
            f"the KL-divergence needs the same reinterpreted_batch_ndims in {p} and {q}"
        )
    return p._joint(kl_divergence(p.base_dist, q.base_dist))
