"""What a program's arguments must satisfy before a kernel sees them.

Kernels trust the public functions that call them. A program calls kernels directly, with arguments that may
come from a file, so the ones that say where to read and write are checked again here.
"""

from __future__ import annotations

import math
from typing import Any

from minitorch.core.strides import is_dense
from minitorch.nn.functional._spatial import table


def arguments_fit(op: str, given: dict[str, Any]) -> bool:
    """Whether a call, with its arguments by name, stays within its tensors."""
    input: Any = given.get("input")
    if "method" in given:  # of an array, which has `tofile` among its others
        return given["method"] in ("max", "min", "any", "all")
    if "strides" in given:
        shape, strides = given["shape"] if op == "full" else input.shape, given["strides"]
        if len(shape) != len(strides) or min((*shape, *strides), default=0) < 0:
            return False
        return op == "full" or is_dense(shape, strides)
    if "axes" in given:
        sizes = tuple(axis.size for axis in given["axes"])
        if not 1 <= len(sizes) <= 3 or sizes != input.shape[-len(sizes) :]:
            return False
        tables = map(table, given["axes"])
        return all(t.counts.all() and ((t.sources >= 0) & (t.sources < t.size)).all() for t in tables)
    if "window" in given:
        return _window_fits(op, input, given)
    if op == "nll_loss":
        batch, classes, *positions = input.shape if input.ndim > 1 else (1, *input.shape)
        weight_fits = given["weight"] is None or given["weight"].shape == (classes,)
        return bool(weight_fits and given["target"].numel() == batch * math.prod(positions))
    return True


def _window_fits(op: str, input: Any, given: dict[str, Any]) -> bool:
    window, groups = given["window"], given.get("groups", 1)
    counts = (*window.size, *window.kernel, *window.stride, *window.dilation, *window.positions, groups)
    if len(set(map(len, window))) != 1 or min(counts) < 1 or min(window.padding) < 0:
        return False
    if op == "im2col":
        return bool(input.shape[-2:] == window.size)
    if op == "col2im":
        rows, columns = input.shape[-2:]
        return bool(rows % math.prod(window.kernel) == 0 and columns == math.prod(window.positions))
    weight = given["weight"]
    reads, writes, size = weight.shape[1] * groups, len(weight), window.size
    if op == "convolution_transpose":
        reads, writes, size = writes, reads, window.positions
    bias_fits = given["bias"] is None or given["bias"].shape == (writes,)
    weight_fits = (weight.shape[2:], len(weight) % groups, weight.dtype) == (window.kernel, 0, input.dtype)
    return bool(bias_fits and weight_fits and input.shape[1:] == (reads, *size))
