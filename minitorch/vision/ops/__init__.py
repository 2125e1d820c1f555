"""Arithmetic on the boxes that a detector draws, like `torchvision.ops`."""

from typing import TYPE_CHECKING

from minitorch._compat.missing import explain_attributes as _explain_attributes
from minitorch.vision.ops.boxes import box_area, box_convert, box_iou, generalized_box_iou

__all__ = ["box_area", "box_convert", "box_iou", "generalized_box_iou"]

if not TYPE_CHECKING:
    __getattr__ = _explain_attributes(__name__)
