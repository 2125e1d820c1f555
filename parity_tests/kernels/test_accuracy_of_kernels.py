"""Some branches of the CPU's kernels exist only for accuracy. Equal terms show it, as their errors add up."""

import numpy as np
import pytest

import minitorch
import minitorch.nn.functional as F

LONG = 150_000

# Each is a function and the shapes of its inputs.
LONG_SUMS = {
    "mm": (minitorch.mm, (1, LONG), (LONG, 16)),
    "mm of a transposed matrix": (lambda a, b: a.t() @ b, (LONG, 16), (LONG, 1)),
    "small mm": (minitorch.mm, (2, 16_000), (16_000, 3)),
    "small bmm": (minitorch.bmm, (2, 2, 16_000), (2, 16_000, 3)),
    "bmm": (minitorch.bmm, (2, 1, LONG), (2, LONG, 16)),
    "bmm of transposed matrices": (lambda a, b: a.mT @ b, (2, LONG, 16), (2, LONG, 1)),
    "baddbmm": (minitorch.baddbmm, (1,), (2, 1, LONG), (2, LONG, 16)),
    "sum down columns": (lambda x: x.sum(0), (LONG + 1, 3)),
    "sum along rows": (lambda x: x.sum(1), (3, 128 * 1200)),
    "sum over the middle": (lambda x: x.sum(1), (2, LONG, 2)),
    "pooling along rows": (lambda x: F.adaptive_avg_pool1d(x, 2), (2, LONG)),
    "pooling down columns": (lambda x: F.adaptive_avg_pool2d(x, 2), (1, LONG, 2)),
    "rms_norm": (lambda x: F.rms_norm(x, (LONG,)), (2, LONG)),
    "softmax down columns": (lambda x: (x.cumsum(0) > 2).to(x.dtype).softmax(0), (LONG, 2)),
    "attention": (
        lambda q, k: F.scaled_dot_product_attention(q, (k.cumsum(2) > 2) * k, k),
        (1, 1, 3, 2),
        (1, 1, LONG, 2),
    ),
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_float32_does_not_drift(name):
    function, *shapes = LONG_SUMS[name]
    inputs = [minitorch.full(shape, value) for shape, value in zip(shapes, (1.1, 0.3, 0.7))]
    with minitorch.use_plain_kernels(False):
        found, exact = function(*inputs), function(*(each.double() for each in inputs))
    np.testing.assert_allclose(found.numpy(), exact.numpy(), rtol=2e-5)


@pytest.mark.parametrize("centre", [100, -3000, 1e5])
def test_a_norm_far_from_zero_is_as_good_as_its_input(centre):
    x = minitorch.arange(600.0).sin().view(3, 200) + centre
    with minitorch.use_plain_kernels(False):
        found, exact = F.layer_norm(x, (200,)), F.layer_norm(x.double(), (200,))
    np.testing.assert_allclose(found.numpy(), exact.numpy(), atol=1e-5)


def test_the_gradient_of_a_query_does_not_drift_over_many_keys():
    minitorch.manual_seed(0)
    inputs = minitorch.rand(1, 2, 4, 3) / 100, *(minitorch.rand(2, 1, 2, 8200, 3) + 100)
    grads = []
    for dtype in (minitorch.float32, minitorch.float64):
        query, key, value = (each.to(dtype, copy=True) for each in inputs)
        with minitorch.use_plain_kernels(False):
            F.scaled_dot_product_attention(query.requires_grad_(), key, value).sum().backward()
        grads.append(query.grad.numpy())
    np.testing.assert_allclose(*grads, atol=1e-4)
