"""Boxes, against torchvision's."""

import itertools

import pytest
import torch

from minitorch import vision
from parity_tests.scenarios import error_of, same_as_torch
from parity_tests.vision.vision_oracle import torchvision

FORMATS = ("xyxy", "xywh", "cxcywh")
each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int16", "int64"])


def ops(lib):
    return (torchvision if lib is torch else vision).ops


def boxes(lib, device, dtype, *shape):
    """Their areas are too large for 16 bits."""
    start = 2 * lib.randint(200, (*shape, 2))
    return lib.cat([start, start + 2 * lib.randint(1, 200, (*shape, 2))], -1).to(device, getattr(lib, dtype))


@each_dtype
@same_as_torch
def test_conversions_and_areas(lib, device, dtype):
    x = boxes(lib, device, dtype, 5)
    converted = [ops(lib).box_convert(x, *pair) for pair in itertools.product(FORMATS, repeat=2)]
    return converted, ops(lib).box_area(x), [ops(lib).box_area(x.float(), fmt) for fmt in FORMATS]


@each_dtype
@pytest.mark.parametrize("batch", [(), (2,)])
@same_as_torch
def test_overlaps(lib, device, dtype, batch):
    a, b = boxes(lib, device, dtype, *batch, 5), boxes(lib, device, dtype, *batch, 3)
    by_format = [ops(lib).box_iou(a, b, fmt) for fmt in FORMATS]
    return by_format, ops(lib).generalized_box_iou(a, b), ops(lib).box_iou(a, b[..., :0, :])


@same_as_torch
def test_a_gradient_and_an_unknown_format(lib, device):
    a, b = boxes(lib, device, "float32", 5).requires_grad_(), boxes(lib, device, "float32", 3)
    ops(lib).generalized_box_iou(a, b).sum().backward()
    return (
        a.grad * 1000,
        error_of(ops(lib).box_convert, b, "xyxy", "?"),
        error_of(ops(lib).box_iou, a, b, "?"),
    )
