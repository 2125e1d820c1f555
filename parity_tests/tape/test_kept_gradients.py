"""A leaf keeps its first gradient without a copy, but only if nobody else could see or change it."""

import copy

import numpy as np
import pytest

import minitorch
from minitorch.dispatch import Mode, elementwise, primitive


class Ops(Mode):
    def __init__(self):
        self.names = []

    def run(self, op, args, kwargs):
        self.names.append(op.name)
        return super().run(op, args, kwargs)


def test_the_gradients_of_a_layer_are_not_copied(device):
    layer = minitorch.nn.Linear(3, 2, device=device)
    loss = (layer(minitorch.ones(4, 3, device=device)) * 2).sum()
    with Ops() as ops:
        loss.backward()
    assert "to_copy" not in ops.names
    assert layer.weight.grad.tolist() == [[8] * 3] * 2 and layer.bias.grad.tolist() == [8, 8]
    assert layer.weight.grad.stride() == layer.weight.stride() and layer.weight.grad._base is None


HOLDS = {
    "the tensor": lambda grad: grad,
    "a view": lambda grad: grad[:],
    "a twin": lambda grad: grad.detach(),
    "its data": lambda grad: grad.data,
    "an array": lambda grad: grad.numpy(),
    "a DLPack export": np.from_dlpack,
    "a bare array, as a message in flight does": lambda grad: grad._array.reshape(-1),
    "its storage": lambda grad: minitorch.empty(0).set_(grad.untyped_storage()),
    "a copy of its storage": lambda grad: minitorch.empty(0).set_(copy.copy(grad.untyped_storage())),
}


@pytest.mark.parametrize("hold", HOLDS.values(), ids=HOLDS)
def test_what_a_hook_holds_stays_as_it_was(hold):
    x, held = minitorch.ones(2, requires_grad=True), []
    x.register_hook(lambda grad: held.append(hold(grad)))
    for _ in range(2):
        (x * 3).sum().backward()
    assert held[0].tolist() == [3, 3] and x.grad.tolist() == [6, 6]


@pytest.mark.parametrize("register", ["register_hook", "register_prehook"])
def test_what_the_hook_of_a_node_holds_stays_as_it_was(register):
    x, held = minitorch.ones(2, requires_grad=True), []
    y = x * 3
    getattr(y.grad_fn.next_functions[0][0], register)(lambda *grads: held.append(grads[-1][0]))
    y.sum().backward()
    x.grad.zero_()
    assert held[0].tolist() == [3, 3]


def test_an_array_that_a_hook_hands_in_is_not_written_to():
    x, array = minitorch.ones(2, requires_grad=True), np.ones(2, np.float32)
    x.register_hook(lambda grad: minitorch.from_numpy(array))
    for _ in range(2):
        (x * 3).sum().backward()
    assert array.tolist() == [1, 1] and x.grad.tolist() == [2, 2]


def test_a_conjugate_that_a_hook_hands_in_can_be_added_to():
    x, given = minitorch.tensor([1j], requires_grad=True), minitorch.tensor([2j])
    x.register_hook(lambda grad: given.conj())
    for _ in range(2):
        x.abs().sum().backward()
    assert given.tolist() == [2j] and x.grad.tolist() == [-4j]


def test_a_gradient_from_inference_mode_can_be_added_to():
    x = minitorch.ones(2, requires_grad=True)
    x.register_hook(minitorch.inference_mode()(lambda grad: grad * 3))
    for _ in range(2):
        x.sum().backward()
    assert x.grad.tolist() == [6, 6]


@pytest.mark.parametrize("same", [lambda xp, array: array, lambda xp, array: array[:]])
def test_a_kernel_that_returns_its_input_does_not_spoil_the_seed(same):
    @primitive(input=lambda grad: elementwise(same, grad))
    def identity(input):
        return elementwise("positive", input)

    x, seed = minitorch.ones(2, requires_grad=True), minitorch.ones(2)
    for _ in range(2):
        identity(x).backward(seed)
    assert seed.tolist() == [1, 1] and x.grad.tolist() == [2, 2]


def test_two_leaves_that_get_one_gradient_do_not_share_it(device):
    a, b = (minitorch.ones(2, device=device, requires_grad=True) for _ in range(2))
    ((a + b) * 3).sum().backward()
    a.grad.zero_()
    assert b.grad.tolist() == [3, 3]


def test_a_part_of_a_gradient_does_not_keep_the_whole_alive(device):
    x = minitorch.ones(2, device=device, requires_grad=True)
    (minitorch.cat([x, minitorch.ones(100, device=device)]) * 3).sum().backward()
    assert x.grad.untyped_storage().nbytes() == x.nbytes


def test_a_gradient_that_is_passed_by_hand_is_copied():
    x, grad = minitorch.ones(2, requires_grad=True), minitorch.ones(2)
    (x * 3).grad_fn.next_functions[0][0](grad)
    x.grad.zero_()
    assert grad.tolist() == [1, 1]
