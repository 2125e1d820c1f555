"""Grades the exercise `broadcasting`."""

import itertools

import torch
from side_by_side import both, expect, expect_close, or_error, shapes

import minitorch
from minitorch.core.strides import broadcast_shapes, broadcast_strides
from minitorch.tape.checks import unbroadcast


def broadcast_by_torch(*given):
    return tuple(torch.broadcast_tensors(*map(torch.empty, given), torch.empty(()))[0].shape)


def check_shapes(sides, max_dims, counts):
    for count in counts:
        for given in itertools.product(shapes(sides, max_dims), repeat=count):
            got, wanted = or_error(broadcast_shapes, *given), or_error(broadcast_by_torch, *given)
            expect(f"broadcast_shapes({', '.join(map(str, given))})", got, wanted)


def stretchable():
    """Each small shape, with each that it broadcasts to."""
    for target, shape in itertools.product(shapes([2, 3, 1], 3), repeat=2):
        if or_error(broadcast_by_torch, shape, target) == target:
            yield shape, target


def test_broadcast_two_shapes():
    """Line the shapes up at their last dimension, as if the shorter had 1s in front. Two sizes agree if they
    are equal or one is 1; otherwise raise RuntimeError. Return a tuple."""
    check_shapes([2, 1, 3], 3, [2])


def test_broadcast_any_number_of_shapes():
    """Start from (), and take in one shape at a time. With no shapes at all, () is the answer."""
    check_shapes([2, 1, 3], 2, [0, 1, 3])


def test_broadcast_a_size_of_zero():
    """A 1 stretches to the other size even if that is 0, so the result is not simply the larger."""
    check_shapes([0, 1, 2], 2, [2])


def test_broadcast_strides():
    """New dimensions come in front. They and the stretched ones get a stride of 0, so that every index
    reaches the same cell. The others keep their strides."""
    for shape, target in stretchable():
        strides = (20, 1, 5)[: len(shape)]
        wanted = torch.empty_strided(shape, strides).expand(target).stride()
        got, what = broadcast_strides(shape, strides, target), f"broadcast_strides{shape, strides, target}"
        assert isinstance(got, tuple) and len(got) == len(target), f"{what} gives {got!r}, not like {wanted}"
        # No index steps along a dimension of size one, so there any stride will do.
        expect(what, got, tuple(g if n == 1 else w for n, g, w in zip(target, got, wanted)))


def test_unbroadcast(device):
    """Sum over the dimensions added in front, and over those that are 1 in `shape`, which must stay as 1s
    (keepdim). Beware: `sum([])`, with an empty list of dimensions, sums over all of them."""
    for shape, target in [*stretchable(), ((1,), (0,)), ((2,), (0, 2))]:
        grad = torch.arange(float(torch.Size(target).numel())).view(target)
        got = unbroadcast(minitorch.tensor(grad.numpy(), device=device), shape)
        what = f"unbroadcast(a gradient of shape {target}, {shape})"
        expect(f"the shape of {what}", tuple(got.shape), shape)
        expect(what, got.tolist(), grad.sum_to_size(shape).tolist())


def test_two_derivatives_of_a_broadcast(device):
    """Write `unbroadcast` with tensor ops, and not with NumPy, so that it has a derivative in turn."""

    def program(library, make):
        column, row = make(3, 1), make(2).t()
        (slope,) = library.autograd.grad(((column * row) ** 3).sum(), column, create_graph=True)
        return library.autograd.grad((slope * slope).sum(), row)[0].tolist()

    expect_close("the second derivative of (column * row) ** 3", *both(program, device))
