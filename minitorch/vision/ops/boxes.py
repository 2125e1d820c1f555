"""How well two boxes agree, like `torchvision.ops.boxes`. A box is a row of four numbers.

Its format says what they mean: two corners ("xyxy"), a corner and the size ("xywh"), or the centre and the
size ("cxcywh").
"""

from __future__ import annotations

import minitorch
from minitorch import Tensor

__all__ = ["box_area", "box_convert", "box_iou", "generalized_box_iou"]

_FORMATS = ("xyxy", "xywh", "cxcywh")


def _corners(boxes: Tensor, fmt: str) -> tuple[Tensor, Tensor]:
    """The top left and the bottom right."""
    if fmt not in _FORMATS or boxes.shape[-1:] != (4,):
        raise ValueError(
            f"Unsupported bounding boxes: they need 4 columns and a format in {_FORMATS}, but have the shape "
            f"{list(boxes.shape)} and the format {fmt!r}"
        )
    first, second = boxes.split(2, -1)
    if fmt == "cxcywh":
        return first - second / 2, first + second / 2
    return first, first + second if fmt == "xywh" else second


def _area(size: Tensor) -> Tensor:
    return size[..., 0] * size[..., 1]


def _roomy(boxes: Tensor) -> Tensor:
    """In a dtype that can hold an area."""
    least = minitorch.float32 if boxes.is_floating_point() else minitorch.int32
    return boxes.to(minitorch.promote_types(boxes.dtype, least))


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """The same boxes in another format."""
    start, end = _corners(boxes, in_fmt)
    if out_fmt not in _FORMATS:
        raise ValueError(f"Unsupported conversion: out_fmt must be in {_FORMATS}, not {out_fmt!r}")
    if in_fmt == out_fmt:
        return boxes.clone()
    if out_fmt == "cxcywh":
        return minitorch.cat([(start + end) / 2, end - start], -1)
    return minitorch.cat([start, end - start if out_fmt == "xywh" else end], -1)


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """The area of each box."""
    start, end = _corners(_roomy(boxes), fmt)
    return _area(end - start)


def _overlap_union_and_hull(boxes1: Tensor, boxes2: Tensor, fmt: str) -> tuple[Tensor, Tensor, Tensor]:
    """Three areas for each pair. The hull is the smallest box around both."""
    start1, end1 = _corners(_roomy(boxes1).unsqueeze(-2), fmt)
    start2, end2 = _corners(_roomy(boxes2).unsqueeze(-3), fmt)
    shared = _area((end1.minimum(end2) - start1.maximum(start2)).clamp(min=0))
    hull = _area((end1.maximum(end2) - start1.minimum(start2)).clamp(min=0))
    return shared, _area(end1 - start1) + _area(end2 - start2) - shared, hull


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """Intersection over union, for each of the first boxes with each of the second."""
    shared, union, _ = _overlap_union_and_hull(boxes1, boxes2, fmt)
    return shared / union


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou` less the share of the hull that neither covers, so it still falls as boxes move apart."""
    shared, union, hull = _overlap_union_and_hull(boxes1, boxes2, "xyxy")
    return shared / union - (hull - union) / hull
