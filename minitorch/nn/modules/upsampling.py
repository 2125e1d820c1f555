"""Layers that resize with `functional.interpolate`. Mirrors `torch.nn.modules.upsampling`."""

from __future__ import annotations

from collections.abc import Sequence

from minitorch import Tensor
from minitorch.nn import functional as F
from minitorch.nn.functional._windows import IntOrInts
from minitorch.nn.modules.module import Module

__all__ = ["Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d"]

ScaleFactor = float | Sequence[float]


class Upsample(Module):
    """Resizes the spatial dimensions of (N, C, ...) to `size`, or by `scale_factor`."""

    def __init__(
        self,
        size: IntOrInts | None = None,
        scale_factor: ScaleFactor | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size = size
        self.scale_factor: ScaleFactor | None = None
        if isinstance(scale_factor, Sequence):
            self.scale_factor = tuple(map(float, scale_factor))
        elif scale_factor:
            self.scale_factor = float(scale_factor)
        self.mode = mode
        self.align_corners = align_corners
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )

    def extra_repr(self) -> str:
        amount = f"size={self.size}" if self.scale_factor is None else f"scale_factor={self.scale_factor}"
        return f"{amount}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    """`Upsample` in the mode "nearest"."""

    def __init__(self, size: IntOrInts | None = None, scale_factor: ScaleFactor | None = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """`Upsample` in the mode "bilinear", with the corners aligned."""

    def __init__(self, size: IntOrInts | None = None, scale_factor: ScaleFactor | None = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)
