"""A whole LSTM layer on arrays, forward and backward: the tuned twin of `recurrent.plain_layer`.

Only the product with the previous state has to wait for the previous step. The input's product, and every
weight's gradient, are each one large product outside the loop. PyTorch leaves this to oneDNN and cuDNN.
Rows are packed (see `nn/utils/rnn.py`), and `xp` is numpy or cupy.
"""

from __future__ import annotations

from itertools import accumulate

import numpy as np

from minitorch.core.backend import Array, Namespace, matmul
from minitorch.nn.functional import sequence_cuda


def _steps(batch_sizes: tuple[int, ...], reverse: bool) -> list[tuple[slice, slice]]:
    """For each time step, its rows of the input and its rows of the state."""
    steps = [(slice(end - size, end), slice(size)) for size, end in zip(batch_sizes, accumulate(batch_sizes))]
    return steps[::-1] if reverse else steps


def forward(
    xp: Namespace,
    from_input: Array,
    h: Array,
    c: Array,
    weight_hh: Array,
    batch_sizes: tuple[int, ...],
    reverse: bool,
) -> tuple[Array, ...]:
    """Return the outputs, the last h and c, the gates, and each step's history: old h, old c, tanh(new c)."""
    step = _step if xp is np else sequence_cuda.lstm_step
    h, c = h.copy(), c.copy()
    gates, output = xp.empty(from_input.shape, h.dtype), xp.empty((len(from_input), h.shape[1]), h.dtype)
    history = xp.empty((3, *output.shape), h.dtype)
    for rows, running in _steps(batch_sizes, reverse):
        from_state = matmul(weight_hh, h[running].T).T  # BLAS is faster this way round than as h @ weight.T
        step(
            from_input[rows], from_state, h[running], c[running], gates[rows], history[:, rows], output[rows]
        )
    return output, h, c, gates, history


def backward(
    xp: Namespace,
    grad_output: Array,
    grad_h: Array,
    grad_c: Array,
    gates: Array,
    history: Array,
    weight_hh: Array,
    batch_sizes: tuple[int, ...],
    reverse: bool,
) -> tuple[Array, Array, Array]:
    """Return the gradients of the gates before their activations, and of the first h and c."""
    step = _step_backward if xp is np else sequence_cuda.lstm_step_backward
    grad_gates, grad_h, grad_c = xp.empty_like(gates), grad_h.copy(), grad_c.copy()
    for rows, running in _steps(batch_sizes, not reverse):
        step(
            gates[rows],
            history[:, rows],
            grad_output[rows],
            grad_h[running],
            grad_c[running],
            grad_gates[rows],
        )
        grad_h[running] = matmul(grad_gates[rows], weight_hh)
    return grad_gates, grad_h, grad_c


def _by_gate(gates: Array) -> Array:
    """A (4, rows, hidden) view of the input, forget, candidate and output gates."""
    return gates.reshape(len(gates), 4, -1).swapaxes(0, 1)


def _step(
    from_input: Array, from_state: Array, h: Array, c: Array, gates: Array, history: Array, output: Array
) -> None:
    """Fill `gates`, `history` and `output`, and move `h` and `c` one step on."""
    np.add(from_input, from_state, out=gates)
    # As sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, one tanh serves all four gates.
    scale = np.array([0.5, 0.5, 1, 0.5], gates.dtype).repeat(h.shape[1])
    gates *= scale
    np.tanh(gates, out=gates)
    gates *= scale
    gates += 1 - scale
    i, f, g, o = _by_gate(gates)
    history[0], history[1] = h, c
    c *= f
    c += i * g
    output[...] = np.multiply(o, np.tanh(c, out=history[2]), out=h)


def _step_backward(
    gates: Array, history: Array, grad_output: Array, grad_h: Array, grad_c: Array, grad_gates: Array
) -> None:
    """Fill `grad_gates`, and move `grad_c` one step back in time."""
    (i, f, g, o), (_, old_c, tanh_c) = _by_gate(gates), history
    grad_h += grad_output
    grad_c += grad_h * o * (1 - tanh_c * tanh_c)
    np.multiply(gates, 1 - gates, out=grad_gates)  # the slope of the sigmoids
    grad_i, grad_f, grad_g, grad_o = _by_gate(grad_gates)
    grad_i *= grad_c * g
    grad_f *= grad_c * old_c
    grad_o *= grad_h * tanh_c
    np.multiply(grad_c * i, 1 - g * g, out=grad_g)
    grad_c *= f
