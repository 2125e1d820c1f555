"""The toss of a coin, like `torch.distributions.Bernoulli`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import minitorch
from minitorch import Size, Tensor
from minitorch.distributions import constraints
from minitorch.distributions.distribution import Distribution
from minitorch.distributions.kl import register_kl
from minitorch.distributions.utils import (
    _kl_terms,
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)
from minitorch.nn import functional as F

__all__ = ["Bernoulli"]


class Bernoulli(Distribution):
    """1 with the probability `probs`, or with the log-odds `logits`, and otherwise 0."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if probs is not None and logits is None:
            self.probs = given = broadcast_all(probs)[0]
        elif logits is not None and probs is None:
            self.logits = given = broadcast_all(logits)[0]
        else:
            raise ValueError("give either `probs` or `logits`, but not both")
        super().__init__(given.shape, validate_args=validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def param_shape(self) -> Size:
        return self.batch_shape

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return minitorch.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logits, value = broadcast_all(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(self.probs.new_tensor([0, 1]), expand)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli_kl(p: Bernoulli, q: Bernoulli) -> Tensor:
    ones = _kl_terms(p.probs, q.probs, F.logsigmoid(p.logits) - F.logsigmoid(q.logits))
    zeros = _kl_terms(1 - p.probs, 1 - q.probs, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits))
    return ones + zeros
