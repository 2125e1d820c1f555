"""Large calls take no more memory or ops than the job needs, and give torch's numbers. Nothing is timed."""

import tracemalloc

import numpy as np
import pytest
import torch

import minitorch
import minitorch.nn.functional as F
from minitorch.dispatch import Mode
from parity_tests.scenarios import assert_same

pytestmark = pytest.mark.usefixtures("tuned_kernels")


@pytest.fixture
def tuned_kernels():
    with minitorch.use_plain_kernels(False):
        yield


def mixture_density(factors, x):
    lower = factors.tril(-1) + minitorch.eye(x.shape[-1])
    return minitorch.distributions.MultivariateNormal(x[0], scale_tril=lower).log_prob(x)


# Each has inputs and a result of about a megabyte, and a way to compute it that takes over fifty.
GREEDY = {
    "cdist": (lambda x: minitorch.cdist(x, x, p=1), (350, 128)),
    "matrix times batch": (lambda a, x: a @ x, (400, 400), (100, 400, 2)),
    "batch of one": (lambda a, x: x.mT @ a + (a @ x).mT, (1, 400, 400), (100, 400, 2)),
    "mixture": (mixture_density, (2, 128, 128), (500, 2, 128)),
    "many windows": (lambda x: x.unfold(1, 100, 1).sum(), (250, 1000)),
    "few long windows": (lambda x: x.unfold(0, 9800, 4).sum(), (10000, 25)),
    "bilinear": (lambda x, w: F.bilinear(x, x, w), (500, 200), (1, 200, 200)),
    "embedding_bag": (lambda w: F.embedding_bag(minitorch.randint(99, (400, 100)), w), (99, 400)),
    "embedding_bag, weighted": (
        lambda w, factors: F.embedding_bag(
            minitorch.randint(99, (400, 100)), w, max_norm=1, mode="sum", per_sample_weights=factors
        ),
        (99, 400),
        (400, 100),
    ),
    "grid_sample": (lambda x, grid: F.grid_sample(x, grid, "bicubic"), (1, 400, 25, 25), (1, 25, 25, 2)),
    "max_pool2d": (lambda x: F.max_pool2d(x, 21, 1), (1, 1, 200, 200)),
    "solve_triangular": (
        lambda a, b: minitorch.linalg.solve_triangular(a.detach(), b, upper=True),
        (400, 400),
        (100, 400, 1),
    ),
}


@pytest.mark.parametrize("name", GREEDY)
def test_memory_follows_the_inputs_and_the_result(name):
    function, *shapes = GREEDY[name]
    inputs = [minitorch.rand(shape, requires_grad=True) for shape in shapes]
    function(*inputs)  # what is imported on first use does not count
    tracemalloc.start()
    try:
        function(*inputs).sum().backward()
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


class Counter(Mode):
    ops = 0

    def run(self, op, args, kwargs):
        self.ops += 1
        return super().run(op, args, kwargs)


def test_block_diag_takes_a_few_ops_for_each_block():
    blocks = [minitorch.ones(2, 3)] * 100
    with Counter() as counter:
        minitorch.block_diag(*blocks)
    assert counter.ops < 1000


def test_the_gradient_of_a_scattered_product_takes_few_ops():
    def gradient(library):
        library.manual_seed(0)
        factors, index = (1 + library.randn(5000) / 100).requires_grad_(), library.randint(50, (5000,))
        library.ones(60).scatter_reduce(0, index, factors, "prod").sum().backward()
        return factors.grad

    with Counter() as counter:
        ours = gradient(minitorch)
    assert counter.ops < 1000
    assert_same(ours, gradient(torch), rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    "draw",
    [
        lambda library: library.randn(100_003),
        lambda library: library.randn(70_001, dtype=library.bfloat16).float(),
        lambda library: library.empty(70_001, dtype=library.float64).uniform_(-2, 3),
        lambda library: library.empty(70_001).bernoulli_(0.3),
        lambda library: library.randint(9, (70_001,)),
        lambda library: library.randperm(50_001),
        lambda library: library.poisson(library.arange(70_001.0) % 13),
    ],
)
def test_large_draws_are_torchs_and_leave_the_stream_where_it_does(draw):
    def draws(library):
        library.manual_seed(1)
        return draw(library), library.rand(2)

    assert_same(draws(minitorch), draws(torch), rtol=0, atol=1e-5)


def test_erf_in_float32_is_accurate_everywhere():
    sizes = np.concatenate([np.linspace(0, 5, 50_001), np.logspace(-37, 38, 300), [np.inf, np.nan]])
    x = minitorch.tensor(np.concatenate([sizes, -sizes])).float()
    np.testing.assert_allclose(x.erf().numpy(), x.double().erf().numpy(), rtol=5e-7)


@pytest.mark.parametrize("bad", [-0.5, np.inf, np.nan])
def test_a_bad_rate_among_many_is_refused_before_any_draw(bad):
    rates, before = minitorch.ones(70_001), minitorch.get_rng_state()
    rates[-1] = bad
    with pytest.raises(RuntimeError, match="invalid Poisson rate"):
        minitorch.poisson(rates)
    assert minitorch.get_rng_state().equal(before)


@pytest.mark.parametrize("n", [0, 1])
def test_digamma_and_its_derivative_in_float32_are_accurate_everywhere(n):
    sizes = np.concatenate([np.linspace(0, 20, 2001), np.logspace(-18, 4, 300), [np.inf, np.nan]])
    x = minitorch.tensor(np.concatenate([sizes, -sizes])).float()
    np.testing.assert_allclose(x.polygamma(n).numpy(), x.double().polygamma(n).numpy(), rtol=1e-7)


@pytest.mark.parametrize("dtype", [minitorch.float16, minitorch.bfloat16])
def test_every_half_precision_number_passes_through_a_product(dtype):
    every = minitorch.arange(-(2**15), 2**15).short().view(dtype)
    for weight in every, every[every.isfinite()]:
        product = F.linear(minitorch.ones(1, 1, dtype=dtype), weight[:, None])[0]
        np.testing.assert_array_equal(product.float().numpy(), weight.float().numpy())


def test_a_weight_gradient_over_many_rows_does_not_drift():
    x, weight = minitorch.full((150_000, 16), 1.1), minitorch.zeros(1, 16, requires_grad=True)
    (F.linear(x, weight) * 0.3).sum().backward()
    np.testing.assert_allclose(weight.grad.numpy(), 150_000 * 1.1 * 0.3, rtol=2e-5)
