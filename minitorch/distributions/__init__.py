"""Probability distributions whose parameters are tensors, like `torch.distributions`.

A random draw has no derivative, and there are two ways around that. `rsample` writes the draw as a function
of the parameters and of plain noise, as a variational autoencoder needs. Where it cannot, as for a choice
among actions, the gradient of `log_prob(draw) * reward` is right on average (REINFORCE).

>>> import minitorch
>>> loc = minitorch.zeros(2, requires_grad=True)
>>> Normal(loc, 1.0).rsample([3]).sum().backward()
>>> loc.grad
tensor([3., 3.])
>>> kl_divergence(Normal(1.0, 1.0), Normal(0.0, 1.0))
tensor(0.5000)
"""

from typing import TYPE_CHECKING

from minitorch._compat.missing import explain_attributes as _explain_attributes
from minitorch.distributions import constraints, transforms, utils
from minitorch.distributions.bernoulli import Bernoulli
from minitorch.distributions.beta import Beta
from minitorch.distributions.categorical import Categorical
from minitorch.distributions.dirichlet import Dirichlet
from minitorch.distributions.distribution import Distribution
from minitorch.distributions.exponential import Exponential
from minitorch.distributions.gamma import Gamma
from minitorch.distributions.gumbel import Gumbel
from minitorch.distributions.independent import Independent
from minitorch.distributions.kl import kl_divergence, register_kl
from minitorch.distributions.laplace import Laplace
from minitorch.distributions.log_normal import LogNormal
from minitorch.distributions.mixture_same_family import MixtureSameFamily
from minitorch.distributions.multinomial import Multinomial
from minitorch.distributions.multivariate_normal import MultivariateNormal
from minitorch.distributions.normal import Normal
from minitorch.distributions.one_hot_categorical import OneHotCategorical, OneHotCategoricalStraightThrough
from minitorch.distributions.poisson import Poisson
from minitorch.distributions.studentT import StudentT
from minitorch.distributions.transformed_distribution import TransformedDistribution
from minitorch.distributions.transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    SigmoidTransform,
    TanhTransform,
    Transform,
)
from minitorch.distributions.uniform import Uniform

__all__ = [
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Categorical",
    "ComposeTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "Gamma",
    "Gumbel",
    "Independent",
    "Laplace",
    "LogNormal",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Poisson",
    "SigmoidTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
    "transforms",
    "utils",
]

if not TYPE_CHECKING:
    __getattr__ = _explain_attributes(__name__)
