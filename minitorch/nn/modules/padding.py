"""Layers that add a border with `functional.pad`. Mirrors `torch.nn.modules.padding`.

`padding` is one amount for all sides, or (left, right, top, bottom, front, back) as far as needed.
"""

from __future__ import annotations

from typing import ClassVar

from minitorch import Tensor
from minitorch.nn import functional as F
from minitorch.nn.functional._windows import IntOrInts
from minitorch.nn.modules.module import Module
from minitorch.nn.modules.utils import _ntuple

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Module):
    dims: ClassVar[int]
    mode: ClassVar[str]
    value: float | None = None

    def __init__(self, padding: IntOrInts) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self.dims)(padding)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self.mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_PadNd):
    mode = "constant"

    def __init__(self, padding: IntOrInts, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class ConstantPad1d(_ConstantPadNd):
    """Pads signals (N, C, L) with `value`."""

    dims = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads images (N, C, H, W) with `value`."""

    dims = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads volumes (N, C, D, H, W) with `value`."""

    dims = 3


class ZeroPad1d(_PadNd):
    """Pads signals (N, C, L) with zeros."""

    dims = 1
    mode = "constant"


class ZeroPad2d(_PadNd):
    """Pads images (N, C, H, W) with zeros."""

    dims = 2
    mode = "constant"


class ZeroPad3d(_PadNd):
    """Pads volumes (N, C, D, H, W) with zeros."""

    dims = 3
    mode = "constant"


class ReflectionPad1d(_PadNd):
    """Pads signals (N, C, L) with their mirror image."""

    dims = 1
    mode = "reflect"


class ReflectionPad2d(_PadNd):
    """Pads images (N, C, H, W) with their mirror image."""

    dims = 2
    mode = "reflect"


class ReflectionPad3d(_PadNd):
    """Pads volumes (N, C, D, H, W) with their mirror image."""

    dims = 3
    mode = "reflect"


class ReplicationPad1d(_PadNd):
    """Pads signals (N, C, L) by repeating their edges."""

    dims = 1
    mode = "replicate"


class ReplicationPad2d(_PadNd):
    """Pads images (N, C, H, W) by repeating their edges."""

    dims = 2
    mode = "replicate"


class ReplicationPad3d(_PadNd):
    """Pads volumes (N, C, D, H, W) by repeating their edges."""

    dims = 3
    mode = "replicate"


class CircularPad1d(_PadNd):
    """Pads signals (N, C, L) with their opposite edges."""

    dims = 1
    mode = "circular"


class CircularPad2d(_PadNd):
    """Pads images (N, C, H, W) with their opposite edges."""

    dims = 2
    mode = "circular"


class CircularPad3d(_PadNd):
    """Pads volumes (N, C, D, H, W) with their opposite edges."""

    dims = 3
    mode = "circular"
