"""Grades the exercise `views`."""

import itertools
import math

import torch
from side_by_side import both, expect, expect_close, or_error, shapes

import minitorch
from minitorch.core.strides import view_strides

CELLS = torch.zeros(200)
WINDOWS = [((2, 3), (3, 1), 0), ((5,), (2,), 1), ((3, 2, 4), (1, 15, 3), 2)]


def compare(call, take_view, device):
    """A view is right if it is the same window on the same storage."""

    def describe(library, where, window):
        cells = library.arange(40, device=where)
        view = take_view(cells.as_strided(*window))
        cells += 100  # a copy would miss this
        return {"shape": tuple(view.shape), "strides": view.stride(), "offset": view.storage_offset()}, view

    for window in WINDOWS:
        what = f"x{call}, where x has (shape, strides, offset) {window},"
        got, wanted = or_error(describe, minitorch, device, window), or_error(describe, torch, "cpu", window)
        expect(what, *(each if isinstance(each, type) else each[0] for each in (got, wanted)))
        if not isinstance(wanted, type):
            assert got[1].tolist() == wanted[1].tolist(), f"{what} does not share x's storage"
            assert got[1]._version == wanted[1]._version, f"{what} does not share x's version; use alias()"


def test_transpose(device):
    """`input._geometry` is (shape, strides, offset), and `alias(input, shape, strides, offset)` makes the
    view, from tuples. `wrap_dim` turns -1 into the last dimension, and raises if there is no such one."""
    for dims in itertools.product([0, 1, 2, -1, -2], repeat=2):
        compare(f".transpose{dims}", lambda x, dims=dims: x.transpose(*dims), device)


def test_select(device):
    """Move the old offset by `index` strides, and drop the dimension. A negative dim or index counts from
    the end, and an index that does not exist raises IndexError."""
    for args in itertools.product([0, 1, 2, -1], [0, 1, 2, 3, -1, -2, -3, -4]):
        compare(f".select{args}", lambda x, args=args: x.select(*args), device)


def test_slice(device):
    """The new size is the number of indices in `range(start, end, step)`. The offset moves by `start` old
    strides, and the new stride is `step` old ones."""
    for start, end, step in itertools.product([0, 1, 2], [2, 1, 5], [1, 2, 3]):
        part = slice(start, end, step)
        compare(f"[{start}:{end}:{step}]", lambda x, part=part: x[part], device)
        compare(f"[..., {start}:{end}:{step}]", lambda x, part=part: x[..., part], device)


def check_view_strides(shape, strides, new_shapes):
    def stepped(new_shape, strides):
        """The stride of a dimension that no index steps along is the student's to choose."""
        if strides is None or len(strides) != len(new_shape):
            return strides
        return tuple("any" if n == 1 or 0 in new_shape else s for n, s in zip(new_shape, strides))

    for new_shape in new_shapes:
        if math.prod(new_shape) == math.prod(shape):
            view = or_error(CELLS.as_strided(shape, strides).view, new_shape)
            wanted = None if view is RuntimeError else view.stride()
            got, what = view_strides(shape, strides, new_shape), f"view_strides{shape, strides, new_shape}"
            assert got is None or isinstance(got, tuple), f"{what} gives {got!r}, which is not a tuple"
            expect(what, stepped(new_shape, got), stepped(new_shape, wanted))


def test_view_strides_within_one_run():
    """These elements step evenly through memory, so any shape fits: take its contiguous strides, times
    that step."""
    for shape, strides in [((6,), (1,)), ((2, 3), (3, 1)), ((6,), (2,)), ((2, 3, 2), (18, 6, 3))]:
        check_view_strides(shape, strides, shapes([2, 3, 4, 6, 12], 3))


def test_view_strides_across_runs():
    """From the last dimension, collect runs: a dimension joins one if its stride is the run's length times
    its step. Then deal out the new sizes, also from the last. They must fill each run exactly."""
    new_shapes = list(shapes([2, 3, 4, 6, 8, 12, 24], 3))
    for shape in [(2, 3), (4, 3), (2, 3, 4), (2, 2, 2)]:
        for strides in itertools.product([1, 2, 3, 4, 12, 0], repeat=len(shape)):
            check_view_strides(shape, strides, new_shapes)


def test_view_strides_with_sizes_of_one_or_zero():
    """A dimension of size one ends no run, whatever its stride, and a new one fits anywhere. With no
    elements, or just one, there is always a view."""
    new_shapes = list(shapes([1, 2, 4, 0], 3))
    for shape in shapes([1, 2, 0], 3):
        for strides in itertools.product([1, 2, 7], repeat=len(shape)):
            check_view_strides(shape, strides, new_shapes)


def test_gradients_come_back_through_views(device):
    """The derivatives of the views use the views themselves. Make the other tests pass first."""

    def program(library, make):
        x = make(2, 3, 4)
        (x.transpose(0, 2)[1::2, -1].reshape(4) * make(4)).sum().backward()
        return x.grad.tolist()

    expect_close("the gradient through a chain of views", *both(program, device))
