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
        weight_fits = given["weight"] is None or given["weight"].shape == input.shape[1:2]
        return bool(weight_fits and given["target"].shape == (len(input), *input.shape[2:]))
    return True


def _window_fits(op: str, input: Any, given: dict[str, Any]) -> bool:
    window, weight, groups = given["window"], given.get("weight"), given.get("groups", 1)
    counts = (*window.size, *window.kernel, *window.stride, *window.dilation, *window.positions, groups)
    if len(set(map(len, window))) != 1 or min(counts) < 1 or min(window.padding) < 0:
        return False
    if weight is None:
        columns = input.shape[1] % math.prod(window.kernel), input.shape[2:]
        return bool(
            columns == (0, (math.prod(window.positions),)) if op == "col2im" else _is(input, window.size)
        )
    channels = weight.shape[1] * groups, len(weight)
    (reads, writes), size = (
        (channels, window.size) if op == "convolution" else (channels[::-1], window.positions)
    )
    bias_fits = given["bias"] is None or given["bias"].shape == (writes,)
    weight_fits = _is(weight, window.kernel) and len(weight) % groups == 0 and weight.dtype is input.dtype
    return bool(bias_fits and weight_fits and _is(input, size) and input.shape[1] == reads)


def _is(images: Any, size: tuple[int, ...]) -> bool:
    return bool(images.shape[2:] == size)
