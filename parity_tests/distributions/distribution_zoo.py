"""One of each kind of distribution, built from the same numbers in either library."""

import numpy as np


class Numbers:
    """Makes tensors from a stream of NumPy's, and remembers them, so that their gradients can be read."""

    def __init__(self, lib, device, dtype="float64"):
        self.lib, self.device, self.dtype = lib, device, getattr(lib, dtype)
        self.stream, self.leaves = np.random.default_rng(0), []

    def tensor(self, values):
        return self.lib.tensor(values, dtype=self.dtype, device=self.device)

    def between(self, low, high, *shape):
        self.leaves.append(self.tensor(self.stream.uniform(low, high, shape)).requires_grad_())
        return self.leaves[-1]

    def real(self, *shape):
        return self.between(-1, 1, *shape)

    def positive(self, *shape):
        return self.between(0.5, 3, *shape)

    def factor(self, *shape):
        return self.real(*shape).tril(-1) + self.positive(*shape) * self.tensor(np.eye(shape[-1]))

    def covariance(self, *shape):
        factor = self.factor(*shape)
        return factor @ factor.mT

    def gradients(self, result):
        """Of a weighted sum, since a plain one is constant for probabilities. No gradient counts as zero."""
        if not result.requires_grad:
            return [self.lib.zeros_like(leaf) for leaf in self.leaves]
        weights = self.tensor(np.random.default_rng(1).normal(size=tuple(result.shape)))
        return self.lib.autograd.grad(result, self.leaves, weights, retain_graph=True, materialize_grads=True)


def normal(d, n):
    return d.Normal(n.real(2, 1), n.positive(3))


def transformed(d, n, *transforms):
    return d.TransformedDistribution(normal(d, n), list(transforms))


# Each takes the package `distributions` and a `Numbers`, and gives a batch of shape (2, 3) or (2,).
ZOO = {
    "Normal": normal,
    "Normal of a number": lambda d, n: d.Normal(n.real(2, 3), 2),
    "Uniform": lambda d, n: d.Uniform(n.real(2, 1), n.between(2, 3, 3)),
    "Bernoulli": lambda d, n: d.Bernoulli(n.between(0.1, 0.9, 2, 3)),
    "Bernoulli of logits": lambda d, n: d.Bernoulli(logits=n.real(2, 3)),
    "Categorical": lambda d, n: d.Categorical(n.positive(2, 3, 4)),
    "Categorical of logits": lambda d, n: d.Categorical(logits=n.real(2, 3, 4)),
    "OneHotCategorical": lambda d, n: d.OneHotCategorical(n.positive(2, 4)),
    "OneHotCategoricalStraightThrough": lambda d, n: d.OneHotCategoricalStraightThrough(logits=n.real(2, 4)),
    "Exponential": lambda d, n: d.Exponential(n.positive(2, 3)),
    "Gumbel": lambda d, n: d.Gumbel(n.real(2, 1), n.positive(3)),
    "Laplace": lambda d, n: d.Laplace(n.real(2, 1), n.positive(3)),
    "LogNormal": lambda d, n: d.LogNormal(n.real(2, 1), n.between(0.3, 0.5, 3)),
    "Gamma": lambda d, n: d.Gamma(n.positive(2, 1), n.positive(3)),
    "StudentT": lambda d, n: d.StudentT(n.between(2.5, 9, 2, 1), n.real(3), n.positive(3)),
    "Poisson": lambda d, n: d.Poisson(n.between(0.5, 30, 2, 3)),
    "Multinomial": lambda d, n: d.Multinomial(7, n.positive(2, 4)),
    "Multinomial of logits": lambda d, n: d.Multinomial(3, logits=n.real(2, 4)),
    "Beta": lambda d, n: d.Beta(n.positive(2, 1), n.between(1.5, 3, 3)),
    "Dirichlet": lambda d, n: d.Dirichlet(n.positive(2, 3)),
    "MultivariateNormal": lambda d, n: d.MultivariateNormal(n.real(2, 3), n.covariance(3, 3)),
    "MultivariateNormal of a precision": lambda d, n: d.MultivariateNormal(
        n.real(3), precision_matrix=n.covariance(2, 3, 3)
    ),
    "MultivariateNormal of a factor": lambda d, n: d.MultivariateNormal(
        n.real(2, 3), scale_tril=n.factor(2, 3, 3)
    ),
    "Independent": lambda d, n: d.Independent(normal(d, n), 1),
    "Independent coins": lambda d, n: d.Independent(d.Bernoulli(logits=n.real(2, 3, 2)), 2),
    "MixtureSameFamily": lambda d, n: d.MixtureSameFamily(d.Categorical(n.positive(2, 3)), normal(d, n)),
    "MixtureSameFamily of vectors": lambda d, n: d.MixtureSameFamily(
        d.Categorical(logits=n.real(2, 3)), d.Independent(d.Normal(n.real(2, 3, 4), 0.5), 1)
    ),
    "TransformedDistribution by tanh": lambda d, n: transformed(d, n, d.TanhTransform(cache_size=1)),
    "TransformedDistribution by two": lambda d, n: transformed(
        d, n, d.AffineTransform(n.real(3), -n.positive(3)), d.SigmoidTransform()
    ),
    "TransformedDistribution by an inverse": lambda d, n: d.TransformedDistribution(
        d.Exponential(n.positive(2, 3)), d.ComposeTransform([d.AffineTransform(0, 2), d.ExpTransform().inv])
    ),
    "TransformedDistribution that broadcasts": lambda d, n: d.TransformedDistribution(
        d.Normal(n.real(1), 1), d.AffineTransform(n.real(2, 3), n.positive(3), event_dim=1)
    ),
}


def build(name, lib, device, dtype="float64"):
    numbers = Numbers(lib, device, dtype)
    return ZOO[name](lib.distributions, numbers), numbers
