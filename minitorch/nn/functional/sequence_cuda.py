"""CUDA versions of the inner steps of `lstm_kernels.py` and `attention_kernels.py`, one launch each.

They take the same arguments as the NumPy steps there, and likewise write in place.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from minitorch.core import backend
from minitorch.core.backend import Array

# An LSTM step has a thread for each element of the state. Its four gates lie `hidden` apart in a row.
_FIND_GATES = """
    const long long in = i / hidden * 4 * hidden + i % hidden;
    const long long forget = in + hidden, candidate = forget + hidden, out = candidate + hidden;
"""
_LSTM_STEP = """
    const T write = 1 / (1 + exp(-from_input[in] - from_state[in]));
    const T keep = 1 / (1 + exp(-from_input[forget] - from_state[forget]));
    const T content = tanh(from_input[candidate] + from_state[candidate]);
    const T read = 1 / (1 + exp(-from_input[out] - from_state[out]));
    gates[in] = write, gates[forget] = keep, gates[candidate] = content, gates[out] = read;
    old_h = h, old_c = c;
    c = keep * c + write * content;
    tanh_c = tanh(c);
    output = h = read * tanh_c;
"""
_LSTM_STEP_BACKWARD = """
    const T write = gates[in], keep = gates[forget], content = gates[candidate], read = gates[out];
    const T total_h = grad_h + grad_output;
    const T total_c = grad_c + total_h * read * (1 - tanh_c * tanh_c);
    grad_gates[in] = total_c * content * write * (1 - write);
    grad_gates[forget] = total_c * old_c * keep * (1 - keep);
    grad_gates[candidate] = total_c * write * (1 - content * content);
    grad_gates[out] = total_h * tanh_c * read * (1 - read);
    grad_c = total_c * keep;
"""

# A softmax has a thread for each query, which walks down a column; its neighbours read neighbouring words.
_FIND_COLUMN = """
    const long long query = i % queries, top = i / queries * keys * queries + query;
    const long long bottom = top + keys * queries;
"""
_SOFTMAX = """
    const long long hidden = min(bottom, top + (last_visible + query + 1) * queries);
    T peak = lowest, total = 0;
    for (long long at = top; at < hidden; at += queries) peak = max(peak, scores[at]);
    for (long long at = top; at < hidden; at += queries) total += scores[at] = exp(scores[at] - peak);
    if (total == 0) total = 1;
    for (long long at = top; at < bottom; at += queries) scores[at] = at < hidden ? scores[at] / total : 0;
"""
_SOFTMAX_BACKWARD = """
    T mean = 0;
    for (long long at = top; at < bottom; at += queries) mean += grad[at] * weights[at];
    for (long long at = top; at < bottom; at += queries) grad[at] = (grad[at] - mean) * weights[at];
"""


@cache
def _kernel(name: str, reads: str, writes: str, source: str) -> Any:
    return backend.cupy().ElementwiseKernel(reads, writes, source, f"minitorch_{name}")


def lstm_step(
    from_input: Array, from_state: Array, h: Array, c: Array, gates: Array, history: Array, output: Array
) -> None:
    writes = "raw T gates, T h, T c, T old_h, T old_c, T tanh_c, T output"
    kernel = _kernel(
        "lstm_step", "raw T from_input, raw T from_state, int64 hidden", writes, _FIND_GATES + _LSTM_STEP
    )
    kernel(from_input, from_state, h.shape[1], gates, h, c, *history, output)


def lstm_step_backward(
    gates: Array, history: Array, grad_output: Array, grad_h: Array, grad_c: Array, grad_gates: Array
) -> None:
    reads = "raw T gates, T old_c, T tanh_c, T grad_output, T grad_h, int64 hidden"
    kernel = _kernel("lstm_backward", reads, "T grad_c, raw T grad_gates", _FIND_GATES + _LSTM_STEP_BACKWARD)
    kernel(gates, history[1], history[2], grad_output, grad_h, grad_h.shape[1], grad_c, grad_gates)


def softmax(scores: Array, last_visible: int) -> None:
    reads = "int64 keys, int64 queries, int64 last_visible, T lowest"
    kernel = _kernel("attention_softmax", reads, "raw T scores", _FIND_COLUMN + _SOFTMAX)
    lowest = backend.cupy().finfo(scores.dtype).min
    kernel(*scores.shape[2:], last_visible, lowest, scores, size=scores.size // scores.shape[2])


def softmax_backward(grad: Array, weights: Array) -> None:
    reads = "raw T weights, int64 keys, int64 queries"
    kernel = _kernel("attention_softmax_backward", reads, "raw T grad", _FIND_COLUMN + _SOFTMAX_BACKWARD)
    kernel(weights, *grad.shape[2:], grad, size=grad.size // grad.shape[2])
