"""Small parts of torch that tutorials lean on, and that no record describes."""

import importlib
import io
import math
import sys

import numpy as np
import pytest

import minitorch
from parity_tests.scenarios import error_of, leaf, same_as_torch, small_model, with_gradients


@same_as_torch
def test_a_scripted_model_gives_the_same(lib, device):
    model, x = small_model(lib, device), lib.linspace(0, 1, 8, device=device).view(4, 2)
    return lib.jit.script(model)(x), isinstance(lib.jit.trace(model.eval(), x), lib.jit.ScriptModule)


def test_saving_what_was_scripted_points_to_trace(tmp_path):
    model, function = minitorch.jit.script(minitorch.nn.ReLU()), minitorch.jit.script(lambda x: x + 1)
    assert function(1) == 2
    for each in (model, function):
        with pytest.raises(TypeError, match="jit.trace"):
            minitorch.jit.save(each, io.BytesIO())
        with pytest.raises((TypeError, AttributeError), match="jit.trace"):
            each.save(tmp_path / "model.pt")


@same_as_torch
def test_choosing_a_kernel_for_attention(lib, device):
    attention, x = importlib.import_module(f"{lib.__name__}.nn.attention"), lib.randn(1, 2, 3, 4).to(device)
    with lib.nn.attention.sdpa_kernel([attention.SDPBackend.MATH]):
        result = lib.nn.functional.scaled_dot_product_attention(x, x, x)
    return result, error_of(lambda: attention.sdpa_kernel("math").__enter__())


@same_as_torch
def test_saving_on_the_cpu(lib, device):
    with lib.autograd.graph.save_on_cpu(pin_memory=True):
        return with_gradients(lambda x: (x * x).exp(), leaf(lib, device).detach() / 2)


@same_as_torch
def test_a_backward_hook_for_all_modules(lib, device):
    model, seen = small_model(lib, device), []
    with lib.nn.modules.module.register_module_full_backward_hook(
        lambda module, grad_input, grad_output: seen.append((type(module).__name__, grad_input[0].shape[1]))
    ):
        model(lib.randn(4, 2, device=device, requires_grad=True)).sum().backward()
    if lib is not minitorch:
        lib.nn.modules.module._global_is_full_backward_hook = None  # which would outlast this test
    return sorted(seen)


@same_as_torch
def test_dlpack_shares_memory(lib, device):
    array = np.arange(6.0).reshape(2, 3)
    tensor, copied = lib.from_dlpack(array.T), lib.from_dlpack(array, copy=True)
    array += 1
    np.from_dlpack(tensor)[0] = 9
    return tensor, copied, array, lib.from_dlpack(tensor), error_of(np.from_dlpack, leaf(lib, "cpu"))


@same_as_torch
def test_functions_that_are_methods_too(lib, device):
    x = lib.arange(4.0, device=device)
    lib.index_put_(lib.clamp_(x, 1, 2), (lib.tensor([0], device=device),), x.new_tensor(7.0))
    return x, lib.is_inference(x), lib.functional.einsum("i,i", x, x)


@same_as_torch
def test_lazy_batch_norm_from_a_checkpoint(lib, device):
    trained, lazy, x = lib.nn.BatchNorm1d(3), lib.nn.LazyBatchNorm1d(), lib.randn(4, 3)
    trained(x)
    before = repr(lazy)
    lazy.load_state_dict(trained.state_dict())
    return before, lazy.eval()(x), type(lazy).__name__, lazy.state_dict()


@same_as_torch
def test_bags_from_a_trained_table(lib, device):
    bags = lib.nn.EmbeddingBag.from_pretrained(lib.randn(4, 2), mode="sum", padding_idx=-1)
    indices = lib.tensor([0, 3, 1])
    errors = [error_of(bags, indices, offsets) for offsets in (None, lib.tensor([1]), lib.tensor([0, 4]))]
    return repr(bags), bags(indices, lib.tensor([0, 2])), errors


@same_as_torch
def test_logcumsumexp_far_from_zero(lib, device):
    return lib.tensor([-math.inf, -math.inf, -900, 1, 900, 899, math.inf], device=device).logcumsumexp(0)


@same_as_torch(rtol=1e-9, atol=1e-12)
def test_matrix_exp_of_matrices_of_unlike_sizes(lib, device):
    scales = lib.tensor([0, 1e-3, 1, 40], dtype=lib.float64).view(4, 1, 1)
    return lib.matrix_exp((lib.randn(4, 3, 3, dtype=lib.float64) * scales).to(device))


@same_as_torch(atol=0)
def test_poisson_draws_what_torch_does(lib, device):
    return lib.poisson(lib.logspace(-2, 5, 500, dtype=lib.float64)), lib.rand(2)


@same_as_torch
def test_getsizeof_counts_a_storages_bytes(lib, device):
    large, empty = (sys.getsizeof(lib.ones(n, device=device).untyped_storage()) for n in (100, 0))
    return large - empty


@same_as_torch
def test_second_derivatives_of_logcumsumexp_stay_finite(lib, device):
    x = lib.tensor([1.0, 900, 899, 0], dtype=lib.float64, device=device, requires_grad=True)
    (slopes,) = lib.autograd.grad(x.logcumsumexp(0).sum(), x, create_graph=True)
    return lib.autograd.grad(slopes.square().sum(), x)


@same_as_torch
def test_the_older_way_to_choose_a_kernel_for_attention(lib, device):
    x = lib.randn(1, 2, 3, 4).to(device)
    with lib.backends.cuda.sdp_kernel(enable_flash=False, enable_math=True, enable_mem_efficient=False):
        return lib.nn.functional.scaled_dot_product_attention(x, x, x)


def test_the_default_generators_are_those_of_the_gpus(device):
    minitorch.ones(1, device=device)
    generators = minitorch.cuda.default_generators
    assert len(generators) == minitorch.cuda.device_count() * minitorch.cuda.is_initialized()
    if device != "cpu":
        generators[0].manual_seed(17)
        assert minitorch.cuda.initial_seed() == 17


@same_as_torch
def test_a_model_can_ask_whether_it_is_exported(lib, device):
    class Asks(lib.nn.Module):
        def forward(self, x):
            return x + float(lib.compiler.is_exporting())

    x = lib.zeros(2, device=device)
    return Asks()(x), lib.export.export(Asks(), (x,)).module()(x), lib.jit.trace(Asks(), x)(x)


@pytest.mark.parametrize(
    "layer", ["LeakyReLU", "ReLU6", "Hardtanh", "Hardshrink", "Softshrink", "PReLU", "Threshold"]
)
@same_as_torch
def test_a_gradient_penalty_reaches_what_lies_before_a_kink(lib, device, layer):
    activation = getattr(lib.nn, layer)(*[0.1, 2] if layer == "Threshold" else []).to(device)
    x = lib.linspace(-2, 2, 6, device=device).requires_grad_()
    (slope,) = lib.autograd.grad(activation(x).sum(), x, create_graph=True)
    return slope, lib.autograd.grad(slope.square().sum(), x)


@same_as_torch
def test_a_text_too_long_for_its_recording_spoils_its_own_gradient_alone(lib, device):
    scores = lib.arange(24.0, device=device).view(4, 2, 3).sin().requires_grad_()
    texts = lib.tensor([[1, 1, 1], [1, 2, 0]], device=device)
    losses = lib.nn.functional.ctc_loss(scores.log_softmax(2), texts, [3, 4], [3, 2], reduction="none")
    losses.sum().backward()
    return losses, scores.grad.isnan(), scores.grad.nan_to_num()
