"""A window sliding over a signal, an image or a volume, and the two copies that follow from it.

`im2col` writes what the window sees at each position as one column of a matrix, and `col2im` adds the
columns back where they came from. For a signal `a b c d` and a window of three:

    a b c d   --im2col-->   a b   --col2im-->   a 2b 2c d
                            b c
                            c d
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minitorch.core.backend import Array
from minitorch.nn.functional.kernels import spatial_cuda

Ints = tuple[int, ...]
IntOrInts = int | Sequence[int]


def per_axis(value: IntOrInts, dims: int, name: str, minimum: int | None = None) -> Ints:
    """Read an argument such as `stride`, which is one int for all `dims` axes or one for each."""
    try:
        values = tuple(map(operator.index, value if isinstance(value, Sequence) else (value,)))
    except TypeError:
        raise TypeError(f"{name} must be an int or a tuple of ints, but got {value!r}.") from None
    if len(values) not in (1, dims):
        raise RuntimeError(f"{name} must be a single int or {dims} of them, one per axis, but got {value}.")
    if minimum is not None and min(values) < minimum:
        kind = "non-positive" if minimum else "negative"
        raise RuntimeError(f"A {kind} {name} is not supported: got {value}, and the least is {minimum}.")
    return values * (dims // len(values))


def spans(kernel: Ints, dilation: Ints) -> Ints:
    """How many elements a dilated kernel reaches across, per axis."""
    return tuple(gap * (taps - 1) + 1 for taps, gap in zip(kernel, dilation, strict=True))


class Window(NamedTuple):
    """Where a window goes. Each field has one number per spatial axis.

    At position `i`, tap `t` of the kernel reads element `i * stride + t * dilation - padding`,
    or zero if that lies outside `range(size)`.
    """

    size: Ints
    kernel: Ints
    stride: Ints
    padding: Ints
    dilation: Ints
    positions: Ints

    @classmethod
    def over(cls, size: Ints, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints) -> Window:
        """The window that takes every position where it fits, with `padding` at both ends."""
        padded = tuple(n + 2 * p for n, p in zip(size, padding, strict=True))
        reach = spans(kernel, dilation)
        positions = tuple((n - r) // s + 1 for n, r, s in zip(padded, reach, stride, strict=True))
        if min(positions) < 1:
            raise RuntimeError(
                f"Kernel size can't be greater than actual input size: the kernel spans {reach}, and the "
                f"padded input is {padded}. Use a larger input, more padding or less downsampling before."
            )
        return cls(tuple(size), tuple(kernel), stride, padding, dilation, positions)

    def rows(self, start: int, stop: int) -> Window:
        """This window, kept to some of its positions along the first axis."""
        padding = (self.padding[0] - start * self.stride[0], *self.padding[1:])
        return self._replace(padding=padding, positions=(stop - start, *self.positions[1:]))

    def reversed(self) -> Window:
        """For a stride of 1: the window that shows, for each element, the positions that read it."""
        reach = spans(self.kernel, self.dilation)
        padding = tuple(r - 1 - p for r, p in zip(reach, self.padding, strict=True))
        return self._replace(size=self.positions, positions=self.size, padding=padding)


def _frame(window: Window) -> tuple[Ints, tuple[slice, ...], tuple[slice, ...]]:
    """The size of the area that the window sweeps, and its overlap with the image, as indices into each."""
    extents, in_frame, in_image = [], [slice(None)] * 2, [slice(None)] * 2
    for size, taps, stride, padding, dilation, positions in zip(*window, strict=True):
        extent = (positions - 1) * stride + (taps - 1) * dilation + 1
        start = max(-padding, 0)
        length = max(min(size, extent - padding) - start, 0)
        extents.append(extent)
        in_frame.append(slice(start + padding, start + padding + length))
        in_image.append(slice(start, start + length))
    return tuple(extents), tuple(in_frame), tuple(in_image)


def _slide(frame: Array, window: Window) -> Array:
    """View (N, C, *extents) as (C, *kernel, N, *positions), by strides alone."""
    image_step, channel_step, *steps = frame.strides
    tap_steps = map(operator.mul, steps, window.dilation)
    position_steps = map(operator.mul, steps, window.stride)
    shape = (frame.shape[1], *window.kernel, len(frame), *window.positions)
    return as_strided(frame, shape, (channel_step, *tap_steps, image_step, *position_steps))


def im2col(images: Array, window: Window) -> Array:
    """Copy (N, C, *size) into a new matrix of (C * taps, N * positions)."""
    count, channels = images.shape[:2]
    shape = (channels * math.prod(window.kernel), count * math.prod(window.positions))
    if not isinstance(images, np.ndarray):
        return spatial_cuda.im2col(images, window, shape)
    extents, in_frame, in_image = _frame(window)
    frame = images[in_image]
    if frame.shape[2:] != extents or frame.strides[-1] != frame.itemsize:
        frame = np.zeros((count, channels, *extents), images.dtype)
        frame[in_frame] = images[in_image]
    seen = _slide(frame, window)
    if seen.size and seen.strides[-1] == seen.itemsize:
        seen = seen.view(f"V{seen.shape[-1] * seen.itemsize}")  # a whole row as one item copies faster
    return seen.copy().view(images.dtype).reshape(shape)


def col2im(columns: Array, window: Window, count: int) -> Array:
    """Add up a matrix of (C * taps, N * positions) into `count` new images, (N, C, *size)."""
    channels = len(columns) // math.prod(window.kernel)
    if not isinstance(columns, np.ndarray):
        return spatial_cuda.col2im(columns, window, (count, channels, *window.size))
    frame = np.zeros((count, channels, *_frame(window)[0]), columns.dtype)
    seen = _slide(frame, window)
    columns = columns.reshape(seen.shape)
    for tap in np.ndindex(window.kernel):  # windows overlap, but one tap never meets an element twice
        seen[:, *tap] += columns[:, *tap]
    images = np.zeros((count, channels, *window.size), columns.dtype)
    unframe(frame, window, images)
    return images


def unframe(frame: Array, window: Window, images: Array) -> None:
    """Copy the area that the window swept, less the padding, into `images`."""
    _, in_frame, in_image = _frame(window)
    images[in_image] = frame[in_frame]
