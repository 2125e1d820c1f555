"""Grades the exercise `strides`."""

import itertools

import torch
from side_by_side import expect, shapes

import minitorch
from minitorch.core.strides import contiguous_strides, dense_strides, extent, is_contiguous

CELLS = torch.zeros(100)


def geometries(sides):
    for shape in shapes(sides, 3):
        for strides in itertools.product([1, 2, 3, 6, 0], repeat=len(shape)):
            yield shape, strides


def test_dense_strides():
    """Go through `order` from its end, with a step that starts at 1. Each dimension gets the step as its
    stride, and multiplies it by its size. The result is a tuple, in the order of `shape`."""
    for shape in shapes([2, 3, 1], 3):
        for order in itertools.permutations(range(len(shape))):
            wanted = torch.empty_permuted(shape, order).stride()
            expect(f"dense_strides({shape}, {order})", dense_strides(shape, order), wanted)


def test_contiguous_strides():
    """Row-major is one particular order of the dimensions: the first is the slowest, the last the fastest."""
    for shape in shapes([2, 3, 1], 4):
        expect(f"contiguous_strides({shape})", contiguous_strides(shape), torch.empty(shape).stride())


def test_strides_of_a_tensor_with_no_elements():
    """A size of 0 counts as 1, or it would make the stride of every slower dimension 0."""
    for shape in shapes([2, 0], 3):
        wanted, order = torch.empty(shape).stride(), range(len(shape))
        expect(f"dense_strides({shape}, {order})", dense_strides(shape, order), wanted)
        expect(f"contiguous_strides({shape})", contiguous_strides(shape), wanted)


def test_is_contiguous():
    """Compare with the contiguous strides, but remember that no index steps along a dimension of size one,
    and that a tensor with no elements is contiguous. `same_layout` knows both."""
    for shape, strides in geometries([2, 3, 1, 0]):
        wanted = CELLS.as_strided(shape, strides).is_contiguous()
        expect(f"is_contiguous({shape}, {strides})", is_contiguous(shape, strides), wanted)


def test_extent():
    """The last element has the index `size - 1` in every dimension. How far is its cell from the first?
    With no elements there are no cells."""
    for shape, strides in geometries([2, 3, 1, 0]):
        wanted = torch.empty_strided(shape, strides, dtype=torch.uint8).untyped_storage().nbytes()
        expect(f"extent({shape}, {strides})", extent(shape, strides), wanted)


def test_tensors_are_laid_out_as_in_torch(device):
    """This uses all four functions on real tensors. Make the other tests pass first."""

    def layouts(library, where):
        x = library.arange(24, device=where).view(2, 3, 4).permute(2, 0, 1)
        tensors = [x, x.contiguous(), x + 1, x[1:, :1], x.as_strided((2, 2), (20, 3))]
        return [(each.stride(), each.is_contiguous(), each.tolist()) for each in tensors]

    for got, wanted in zip(layouts(minitorch, device), layouts(torch, "cpu")):
        expect("a tensor's (strides, is_contiguous, values)", got, wanted)
