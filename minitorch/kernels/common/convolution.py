"""Convolution a tile at a time, given a device's two loops over the tiles.

The columns are many times the size of the images, so a tuned kernel builds only a tile of them at once.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from minitorch import Tensor
from minitorch.core.backend import Array, widened
from minitorch.dispatch import tuned
from minitorch.nn.functional import convolution
from minitorch.nn.functional._spatial import wrap_as
from minitorch.nn.functional._windows import Window
from minitorch.nn.functional.convolution import _format, _plus_bias

MIN_TILE_COLUMNS = 256  # BLAS repacks the weight for each product, which narrower tiles do not repay

Tile = tuple[slice, slice]  # some images, and some rows of the window's positions


def tiles_of(images: Array, window: Window, budget: int, split_rows: bool = True) -> list[Tile]:
    """Tiles whose columns take about `budget` bytes."""
    column_bytes = images.shape[1] * math.prod(window.kernel) * images.itemsize
    columns = max(budget // column_bytes, MIN_TILE_COLUMNS)
    height, per_image = window.positions[0], math.prod(window.positions)
    runs = math.ceil(len(images) / max(columns // per_image, 1))
    if 1 < runs < len(images):
        runs += runs % 2  # an even number of like size, so that neither of two cores waits for the other
    bounds = [len(images) * each // max(runs, 1) for each in range(runs + 1)]
    rows = math.ceil(height / max(per_image // columns, 1)) if split_rows else height
    return [
        (slice(first, last), slice(top, min(top + rows, height)))
        for first, last in itertools.pairwise(bounds)
        for top in range(0, height, rows)
    ]


def some_rows(window: Window, start: int, stop: int) -> Window:
    """A window that is kept to some of its positions along the first axis."""
    padding = (window.padding[0] - start * window.stride[0], *window.padding[1:])
    return window._replace(padding=padding, positions=(stop - start, *window.positions[1:]))


def has_samples(batch: Tensor, *others: Any) -> bool:
    return batch._shape[0] > 0


@dataclass
class TiledConvolution:
    """The kernels of the four primitives.

    `sweep(images, window, groups, weight=, bias=, outputs=)` returns the convolution if given `weight`, and
    the weight's gradient if given `outputs`. Both read the same columns, so asking for both builds them once.
    `gradients(outputs, weight, window, groups, images)` returns the transpose, and the weight's gradient too
    unless `images` is None. `read` gives an array the dtype that those two work in.
    """

    sweep: Callable[..., tuple[Array, Array]]
    gradients: Callable[[Array, Array, Window, int, Array], tuple[Array, Array]]
    read: Callable[[Array], Array] = widened

    def register(self, device_type: str, when: Callable[..., bool] = has_samples) -> None:
        tuned(convolution._convolution, device_type, when=when)(self.forward)
        tuned(convolution._convolution_transpose, device_type, when=when)(self.transposed)
        tuned(convolution._convolution_weight, device_type, when=when)(self.for_weight)
        tuned(convolution._convolution_backward, device_type, when=when)(self.backward)

    def forward(
        self, input: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int
    ) -> Tensor:
        offsets = None if bias is None else self.read(bias._array).reshape(-1, *[1] * len(window.kernel))
        result, _ = self.sweep(
            self.read(input._array), window, groups, weight=self.read(weight._array), bias=offsets
        )
        return wrap_as(result, input, _format(input, weight))

    def transposed(
        self, input: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int
    ) -> Tensor:
        result, _ = self.gradients(self.read(input._array), self.read(weight._array), window, groups, None)
        return wrap_as(_plus_bias(result, bias), input, _format(input, weight))

    def for_weight(self, images: Tensor, product: Tensor, window: Window, groups: int) -> Tensor:
        _, result = self.sweep(self.read(images._array), window, groups, outputs=self.read(product._array))
        return wrap_as(result, images, _format(images))

    def backward(
        self, grad: Tensor, input: Tensor, weight: Tensor, window: Window, groups: int
    ) -> tuple[Tensor, Tensor]:
        outputs, images, filters = self.read(grad._array), self.read(input._array), self.read(weight._array)
        input_grad, weight_grad = self.gradients(outputs, filters, window, groups, images)
        layout = _format(input, weight)
        return wrap_as(input_grad, input, layout), wrap_as(weight_grad, weight, layout)
