"""The Kullback-Leibler divergence, like `torch.distributions.kl`.

It depends on the types of two distributions, so it is a table of formulas and not a method. Each formula
stands in the file of its distribution.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TypeVar

from minitorch import Tensor
from minitorch.distributions.distribution import Distribution

__all__ = ["kl_divergence", "register_kl"]

Formula = TypeVar("Formula", bound=Callable[..., Tensor])
_FORMULAS: dict[tuple[type, type], Callable[..., Tensor]] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[Formula], Formula]:
    """A decorator that gives `kl_divergence` its formula for a pair of classes, and for their subclasses."""
    for each in (type_p, type_q):
        if not (isinstance(each, type) and issubclass(each, Distribution)):
            raise TypeError(f"register_kl expected a Distribution subclass, but got {each!r}")

    def register(formula: Formula) -> Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The expected value of `p.log_prob(x) - q.log_prob(x)` for x drawn from p, by an exact formula."""
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):  # the most specific first
        if pair in _FORMULAS:
            return _FORMULAS[pair](p, q)
    raise NotImplementedError(
        f"No KL(p || q) is implemented for p type {type(p).__name__} and q type {type(q).__name__}. "
        "Add one with register_kl, or average p.log_prob(x) - q.log_prob(x) over samples of p."
    )
