"""Tensors among NumPy arrays and Python protocols."""

import operator

import numpy as np

from parity_tests.cases.casekit import attempt, grid, leaf, mentions


def numpy_operands(torch):
    t, a = torch.ones(2), np.array([1.0, 2.0])
    return t + a, attempt(lambda: a * t), np.float64(2) * t, t * np.float64(2), t.long() * np.float32(0.5)


def asarray_shares_unless_grad_is_required(torch):
    t, x = torch.zeros(2), leaf(torch, [1.0])
    np.asarray(t)[0] = 3
    return t, np.asarray(t, dtype=np.int32), attempt(np.asarray, x), attempt(x.numpy), x.numpy(force=True)


@mentions("ambiguous")
def truth_values(torch):
    return [attempt(bool, torch.tensor(v)) for v in (0.0, [[2]], [1, 1], [])]


def len_iter_and_contains(torch):
    x, s = grid(torch, 3, 2), torch.tensor(1.0)
    return len(x), list(x), list(reversed(x)), 5 in x, 9 in x, attempt(len, s), attempt(iter, s)


def hash_is_identity(torch):
    a, b = torch.ones(2), torch.ones(2)
    return (
        len({a, b, a}),
        {a: 1, b: 2}[b],
        a in [a],
        attempt(lambda: a in [b]),
        operator.eq(a, None),
        a != "x",
    )


def format_specs(torch):
    s, v = torch.tensor(0.1), torch.tensor([0.1])
    old_style = "%.2f" % s  # noqa: UP031 (it goes through __float__)
    return f"{s}", f"{s:.3f}", f"{torch.tensor(7):03d}", f"{v}", attempt(format, v, ".3f"), old_style


def tensor_as_a_python_index(torch):
    items, i = ["a", "b", "c"], torch.tensor(1)
    return (
        items[i],
        items[i:],
        items[torch.tensor([2])],
        list(range(i)),
        attempt(items.__getitem__, i.float()),
    )


def python_numbers_come_out(torch):
    x = torch.tensor([[2.75]])
    return (
        x.item(),
        int(x),
        float(x.long()),
        x.bool().item(),
        x.tolist(),
        x.numel(),
        attempt(torch.ones(2).item),
    )
