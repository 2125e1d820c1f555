"""Misusing a function transform raises what torch raises, in words that name the mistake."""

import pytest
import torch

import minitorch
from parity_tests.func.library import Library

pytestmark = pytest.mark.filterwarnings("ignore")


def escaped(t, m):
    kept = []
    t.vmap(lambda x: kept.append(x) or x)(m)
    return kept[0] + 1


def backward_twice(t, m):
    total = t.vmap(t.sin)(m.requires_grad_()).sum()
    total.backward()
    total.backward()


def overwritten_before_backward(t, m):
    result = t.vmap(t.exp)(m.requires_grad_())
    result.add_(1).sum().backward()


def tied_twice(t, m):
    model = t.nn.Sequential(*[t.nn.Linear(3, 3)] * 2)
    t.functional_call(model, {"0.bias": m[0], "1.bias": m[1]}, m)


# Each mistake, on a 2x3 matrix, and words that our message has.
MISTAKES = {
    "control flow": lambda t, m: t.vmap(lambda x: x if x.sum() > 0 else -x)(m),
    ".item()": lambda t, m: t.vmap(lambda x: x * x.sum().item())(m),
    "nonzero() gives a dynamic shape": lambda t, m: t.vmap(t.nonzero)(m),
    "mask gives a dynamic shape": lambda t, m: t.vmap(lambda x: x[x > 0])(m),
    "inplace arithmetic": lambda t, m: t.vmap(m[0].clone().add_)(m),
    "track_running_stats=False": lambda t, m: t.vmap(t.nn.BatchNorm1d(1))(m[..., None]),
    "out= is not supported": lambda t, m: t.vmap(lambda x: t.add(x, x, out=x.clone()))(m),
    "randomness error mode": lambda t, m: t.vmap(t.nn.Dropout())(m),
    "same randomness": lambda t, m: t.vmap(t.bernoulli, randomness="same")(m),
    "randomness must be": lambda t, m: t.vmap(t.sin, randomness="some"),
    "escaped": escaped,
    "a second time": backward_twice,
    "modified by an inplace operation": overwritten_before_backward,
    "a leaf Variable": lambda t, m: t.vmap(t.relu_)(m.requires_grad_()),
    "backward() called inside a": lambda t, m: t.vmap(lambda x: x.sum().backward())(m.requires_grad_()),
    "backward() called inside vmap": lambda t, m: t.vmap(lambda x, w: x.dot(w).backward(), (0, None))(
        m, t.ones(3, requires_grad=True)
    ),
    "(1x3 and 2x3)": lambda t, m: t.vmap(lambda x: x[None].mm(m))(m),
    "[-1, 0], but got 1": lambda t, m: t.vmap(lambda x: x.sum(1))(m),
    "same size in the mapped dimension": lambda t, m: t.vmap(t.add)(m, m[0]),
    "must only return Tensors": lambda t, m: t.vmap(len)(m),
    "out_dim None": lambda t, m: t.vmap(t.sin, out_dims=None)(m),
    "out_dims=(0, 0) is not compatible": lambda t, m: t.vmap(t.sin, out_dims=(0, 0))(m),
    "out_dims must be": lambda t, m: t.vmap(t.sin, out_dims="0")(m),
    "in_dims=(0, 0) is not compatible": lambda t, m: t.vmap(t.sin, (0, 0))(m),
    "dimensionality 2": lambda t, m: t.vmap(t.sin, 2)(m),
    "of type int": lambda t, m: t.vmap(t.add)(m, 1),
    "no inputs": lambda t, m: t.vmap(t.sin)(input=m),
    "vmap: chunk_size": lambda t, m: t.vmap(t.sin, chunk_size=0),
    "scalar Tensor": lambda t, m: t.grad(t.sin)(m),
    "must be Tensor, not float": lambda t, m: t.grad(t.sin)(1.0),
    "floating point dtype": lambda t, m: t.grad(t.sum)(m.long()),
    "in-place operation": lambda t, m: t.grad(lambda x: x.mul_(2).sum())(m),
    "only 1 positional": lambda t, m: t.grad(t.sum, 1)(m),
    "must be unique": lambda t, m: t.grad(t.sum, (0, 0))(m),
    "non-empty tuple": lambda t, m: t.grad(t.sum, ())(m),
    "(output, aux)": lambda t, m: t.grad(t.sum, has_aux=True)(m),
    "only Tensors, not int": lambda t, m: t.vjp(len, m),
    "floating-point Tensors": lambda t, m: t.vjp(t.argmax, m),
    "cotangents must have the structure": lambda t, m: t.vjp(t.sin, m)[1]((m, m)),
    "Mismatch in shape": lambda t, m: t.jvp(t.sin, (m,), (m[0],)),
    "primals to be a tuple": lambda t, m: t.jvp(t.sin, m, m),
    "strict=True does not allow": lambda t, m: t.jvp(t.ones_like, (m,), (m,), strict=True),
    "jacrev: chunk_size": lambda t, m: t.jacrev(t.sin, chunk_size=0),
    "Missing key(s): ['bias']": lambda t, m: t.functional_call(
        t.nn.Linear(3, 2), {"weight": m}, m, strict=True
    ),
    "multiple dictionaries": lambda t, m: t.functional_call(t.nn.Linear(3, 2), [{"weight": m}] * 2, m),
    "dict(module.named_parameters())": lambda t, m: t.functional_call(t.nn.ReLU(), iter([]), m),
    "must be a Tensor, not int": lambda t, m: t.functional_call(t.nn.Linear(3, 2), {"bias": 1}, m),
    "which are tied": tied_twice,
    "same class": lambda t, m: t.stack_module_state([t.nn.ReLU(), t.nn.Tanh()]),
    "not supported together": lambda t, m: t.autograd.functional.jacobian(t.sin, m, False, True, True),
    "needs grad_outputs": lambda t, m: t.autograd.grad(m.requires_grad_().sum(), m, is_grads_batched=True),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_mistakes_raise_what_torch_raises(words):
    errors = []
    for module in minitorch, torch:
        with pytest.raises(Exception) as caught:
            MISTAKES[words](Library(module, "cpu"), module.ones(2, 3))
        errors.append(caught.value)
    assert words in str(errors[0])
    assert type(errors[0]) is type(errors[1])
    assert not minitorch.core.state.state.modes
