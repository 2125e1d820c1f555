"""What the exercises' tests share. They try every small case, smallest first, so a failure is easy to follow.

A test's docstring is the hint that a student gets when it fails.
"""

import itertools

import numpy as np
import torch

import minitorch


def shapes(sides, max_dims):
    for ndim in range(max_dims + 1):
        yield from itertools.product(sides, repeat=ndim)


def expect(what, got, wanted):
    assert got == wanted, f"{what} gives {got!r}, but should give {wanted!r}"


def expect_close(what, got, wanted):
    got, wanted = np.array(got, dtype=float), np.array(wanted, dtype=float)
    close = got.shape == wanted.shape and np.allclose(got, wanted, rtol=1e-9, atol=1e-10, equal_nan=True)
    assert close, f"{what} gives {got.round(10).tolist()}, but torch gives {wanted.round(10).tolist()}"


def or_error(function, *args):
    """The result, or the type of the error that refuses the arguments."""
    try:
        return function(*args)
    except (NotImplementedError, RecursionError):  # both are RuntimeErrors, but neither is a refusal
        raise
    except (RuntimeError, IndexError) as error:
        return type(error)


def both(program, device):
    """What `program(library, make)` returns on minitorch and on torch; `make(shape)` gives a float64 leaf."""

    def run(library, where):
        numbers = np.random.default_rng(0)

        def make(*shape):
            values = numbers.uniform(0.5, 2, shape).tolist()
            return library.tensor(values, dtype=library.float64, device=where, requires_grad=True)

        return program(library, make)

    return run(minitorch, device), run(torch, "cpu")
