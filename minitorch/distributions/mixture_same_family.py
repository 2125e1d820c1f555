"""A weighted choice among distributions, like `torch.distributions.MixtureSameFamily`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from minitorch import Tensor
from minitorch.distributions.categorical import Categorical
from minitorch.distributions.constraints import Constraint
from minitorch.distributions.distribution import Distribution

__all__ = ["MixtureSameFamily"]


class _InEveryComponent(Constraint):
    """The outcomes that every component can score."""

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)


class MixtureSameFamily(Distribution):
    """A `Categorical` picks one along the last batch dimension of the components, and that one is drawn."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        choice, components = mixture_distribution, component_distribution
        if not (isinstance(choice, Categorical) and isinstance(components, Distribution)):
            raise ValueError("a mixture needs a Categorical, and then a Distribution for its components")
        sizes = zip(choice.batch_shape[::-1], components.batch_shape[-2::-1])
        if choice.param_shape[-1:] != components.batch_shape[-1:] or any(a not in (1, b) for a, b in sizes):
            raise ValueError(
                f"weights of {choice.param_shape} do not fit a batch of {components.batch_shape} components"
            )
        self.mixture_distribution, self.component_distribution = choice, components
        self._component_dim = -1 - len(components.event_shape)
        super().__init__(components.batch_shape[:-1], components.event_shape, validate_args)

    @property
    def support(self) -> Constraint | None:
        support = self.component_distribution.support
        return support and _InEveryComponent(support)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        offsets = self.component_distribution.mean - self.mean.unsqueeze(self._component_dim)
        return self._average(self.component_distribution.variance + offsets**2)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        picks = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        draws = self.component_distribution.sample(sample_shape)
        index = self._against_events(picks.unsqueeze(-1)).expand(*picks.shape, 1, *self.event_shape)
        return draws.gather(self._component_dim, index).squeeze(self._component_dim)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        each = self.component_distribution.log_prob(value.unsqueeze(self._component_dim))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._average(self.component_distribution.cdf(value.unsqueeze(self._component_dim)))

    def expand(self, batch_shape: Sequence[int]) -> Self:
        expanded = super().expand(batch_shape)
        expanded.mixture_distribution = choice = self.mixture_distribution.expand(batch_shape)
        expanded.component_distribution = self.component_distribution.expand(choice.param_shape)
        return expanded

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n  {self.mixture_distribution},\n  {self.component_distribution})"

    def _against_events(self, per_component: Tensor) -> Tensor:
        return per_component.reshape(*per_component.shape, *[1] * len(self.event_shape))

    def _average(self, values: Tensor) -> Tensor:
        return (self._against_events(self.mixture_distribution.probs) * values).sum(self._component_dim)
