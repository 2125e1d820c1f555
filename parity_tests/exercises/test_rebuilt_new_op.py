"""Grades the exercise `new-op`."""

import math

import pytest
import torch
from side_by_side import both, expect, expect_close

import minitorch

pytestmark = pytest.mark.parametrize("op", ["atan", "sigmoid"])


def test_values(op, device):
    """Return `elementwise(function, input)`. The function is a NumPy ufunc's name, such as "arctan", or
    `lambda xp, x: ...`, where `xp` is NumPy and `x` an array. It must not overflow into NaN."""
    values = [0.0, 1.0, -2.5, 1000.0, -1000.0, math.inf, -math.inf, math.nan]
    got = getattr(minitorch.tensor(values, dtype=minitorch.float64, device=device), op)()
    wanted = getattr(torch.tensor(values, dtype=torch.float64), op)()
    expect_close(f"{op}({values})", got.tolist(), wanted.tolist())


def test_dtypes_and_layout(op, device):
    """`elementwise` follows torch's rules for you. Tell it, with `floating=True`, that this op makes floats
    of integers."""
    for dtype in ["float32", "float16", "int64", "bool"]:
        got = getattr(minitorch.ones(2, 3, dtype=getattr(minitorch, dtype), device=device).t(), op)()
        wanted = getattr(torch.ones(2, 3, dtype=getattr(torch, dtype)).t(), op)()
        facts = [(str(each.dtype).rpartition(".")[2], each.stride()) for each in (got, wanted)]
        expect(f"(dtype, strides) of {op} of a transposed {dtype} tensor", *facts)


def test_out_and_in_place(op, device):
    """Pass `out` on to `elementwise`. The in-place form is the same kernel, with its input as `out`."""

    def program(library, make):
        x, out = make(3).detach(), make(3).detach()
        getattr(library, op)(x, out=out)
        getattr(x, f"{op}_")()
        return [out.tolist(), x.tolist()]

    expect_close(f"[what {op} writes to out, what {op}_ leaves in x]", *both(program, device))


def test_derivative(op, device):
    """Replace `lambda grad: NotImplemented` above the kernel. The formula returns `grad` times the op's
    derivative, and is given whatever its other parameters name: `input`, or `result`."""

    def program(library, make):
        x = make(3)
        getattr(library, op)(x - 1).backward(make(3).detach())
        return x.grad.tolist()

    expect_close(f"the gradient of {op}", *both(program, device))


def test_second_derivative(op, device):
    """Write the formula with tensor ops, and not with NumPy, so that autograd can record it in turn."""

    def program(library, make):
        x = make(3)
        (slope,) = library.autograd.grad(getattr(library, op)(x).sum(), x, create_graph=True)
        return library.autograd.grad(slope.sum(), x)[0].tolist()

    expect_close(f"the second derivative of {op}", *both(program, device))


def test_saves_what_torch_saves(op, device):
    """What a formula names is kept until backward. The derivative of atan needs only `input`, and that of
    sigmoid only `result`, which the next layer usually keeps anyway."""

    def program(library, make):
        x, saved = make(3), []
        with library.autograd.graph.saved_tensors_hooks(saved.append, lambda packed: packed):
            getattr(library, op)(x)
        return ["input" if each.tolist() == x.tolist() else "result" for each in saved]

    expect(f"the list of what {op} saves", *both(program, device))
