"""Convolution layers: one small set of weights, used at every position. Mirrors `torch.nn.modules.conv`."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import ClassVar

import minitorch
from minitorch import Tensor
from minitorch.nn import functional as F
from minitorch.nn import init
from minitorch.nn.functional._spatial import check_input
from minitorch.nn.functional._windows import IntOrInts, Ints, spans
from minitorch.nn.functional.convolution import transposed_size
from minitorch.nn.modules.lazy import LazyModuleMixin
from minitorch.nn.modules.module import Module
from minitorch.nn.modules.utils import _ntuple
from minitorch.nn.parameter import Device, DType, Parameter, UninitializedParameter, UninitializedTensorMixin

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
]


class _ConvNd(Module):
    """The settings and parameters of every convolution. Subclasses say how many axes it has."""

    dims: ClassVar[int]
    transposed = False
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrInts,
        stride: IntOrInts = 1,
        padding: str | IntOrInts = 0,
        dilation: IntOrInts = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        for_each_axis = _ntuple(self.dims)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = for_each_axis(kernel_size)
        self.stride = for_each_axis(stride)
        self.padding: str | Ints = padding if isinstance(padding, str) else for_each_axis(padding)
        self.dilation = for_each_axis(dilation)
        self.output_padding = for_each_axis(0)
        self.groups = groups
        self.padding_mode = padding_mode
        self._check_settings()
        self.weight = Parameter(minitorch.empty(self._weight_shape(), device=device, dtype=dtype))
        self.register_parameter("bias", Parameter(self.weight.new_empty(out_channels)) if bias else None)
        self.reset_parameters()

    def _check_settings(self) -> None:
        if self.groups <= 0:
            raise ValueError(f"groups must be a positive integer, not {self.groups}.")
        for name, channels in (("in_channels", self.in_channels), ("out_channels", self.out_channels)):
            if channels % self.groups:
                raise ValueError(
                    f"{name} must be divisible by groups, but {channels} is not by {self.groups}."
                )
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            raise ValueError(f"Invalid padding string {self.padding!r}: use 'valid', 'same' or numbers.")
        if self.padding == "same" and set(self.stride) != {1}:
            raise ValueError("padding='same' is not supported for strided convolutions. Give it in numbers.")
        modes = ["zeros"] if self.transposed else ["zeros", "reflect", "replicate", "circular"]
        if self.padding_mode not in modes:
            raise ValueError(
                f"padding_mode must be one of {modes} in {self._get_name()}, not {self.padding_mode!r}."
            )

    def _weight_shape(self) -> Ints:
        if self.transposed:
            return (self.in_channels, self.out_channels // self.groups, *self.kernel_size)
        return (self.out_channels, self.in_channels // self.groups, *self.kernel_size)

    def reset_parameters(self) -> None:
        """Draw the weight and bias uniformly from ±1 / sqrt(n), where n is the size of one filter."""
        init.kaiming_uniform_(self.weight, a=math.sqrt(5))  # this slope gives that bound
        filter_size = math.prod(self.weight.shape[1:])
        if self.bias is not None and filter_size:
            bound = 1 / math.sqrt(filter_size)
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Subclasses call this with a changed weight: masked, say, or standardized."""
        padding: str | IntOrInts = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._border(), self.padding_mode), 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self.dims - 1]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def _border(self) -> list[int]:
        """The padding as `F.pad` takes it."""
        if isinstance(self.padding, str):
            totals = [n - 1 if self.padding == "same" else 0 for n in spans(self.kernel_size, self.dilation)]
        else:
            totals = [2 * amount for amount in self.padding]
        return [amount for total in reversed(totals) for amount in (total // 2, total - total // 2)]

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self.dims, (1,) * self.dims
        defaults = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1}
        parts = [
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}"
        ]
        parts += [
            f"{name}={getattr(self, name)}" for name in defaults if getattr(self, name) != defaults[name]
        ]
        if self.bias is None:
            parts.append("bias=False")
        if self.padding_mode != "zeros":
            parts.append(f"padding_mode={self.padding_mode}")
        return ", ".join(parts)


class Conv1d(_ConvNd):
    """Convolves signals (N, C, L). See `functional.conv1d`."""

    dims = 1


class Conv2d(_ConvNd):
    """Convolves images (N, C, H, W) with `out_channels` filters. See `functional.conv2d`."""

    dims = 2


class Conv3d(_ConvNd):
    """Convolves volumes (N, C, D, H, W). See `functional.conv3d`."""

    dims = 3


class _ConvTransposeNd(_ConvNd):
    transposed = True
    padding: Ints

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrInts,
        stride: IntOrInts = 1,
        padding: IntOrInts = 0,
        output_padding: IntOrInts = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: IntOrInts = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        settings = stride, padding, dilation, groups, bias, padding_mode, device, dtype
        super().__init__(in_channels, out_channels, kernel_size, *settings)
        self.output_padding = _ntuple(self.dims)(output_padding)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """A strided convolution shrinks several sizes to one. `output_size` says which to go back to."""
        extra = self.output_padding if output_size is None else self._padding_to_reach(output_size, input)
        convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self.dims - 1]
        return convolve(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _padding_to_reach(self, output_size: Sequence[int], input: Tensor) -> Ints:
        if len(output_size) not in (self.dims, input.ndim):
            raise ValueError(
                f"output_size must have {self.dims} or {input.ndim} elements, but is {output_size}."
            )
        size = input.shape[-self.dims :]
        least = transposed_size(size, self.kernel_size, self.stride, self.padding, self.dilation)
        extra = tuple(map(operator.sub, output_size[-self.dims :], least))
        if not all(0 <= amount < step for amount, step in zip(extra, self.stride, strict=True)):
            raise ValueError(
                f"The requested output size {output_size} is out of reach: valid sizes start at "
                f"{list(least)}, and exceed that by less than the stride {self.stride}."
            )
        return extra


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of `Conv1d`. See `functional.conv_transpose1d`."""

    dims = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of `Conv2d`: with a stride, a learned upsampling. See `functional.conv_transpose2d`."""

    dims = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of `Conv3d`. See `functional.conv_transpose3d`."""

    dims = 3


class _LazyConvNd(LazyModuleMixin, _ConvNd):
    def __init__(
        self,
        out_channels: int,
        kernel_size: IntOrInts,
        stride: IntOrInts = 1,
        padding: str | IntOrInts = 0,
        dilation: IntOrInts = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(0, out_channels, kernel_size, stride, padding, dilation, groups, False, padding_mode)
        self.weight = UninitializedParameter(device=device, dtype=dtype)
        self.bias = UninitializedParameter(device=device, dtype=dtype) if bias else None

    def reset_parameters(self) -> None:
        if self.in_channels and not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        if not isinstance(self.weight, UninitializedTensorMixin):  # a checkpoint gave it its shape
            self.in_channels = self.weight.shape[1] * self.groups
            return
        check_input(f"conv{self.dims}d", input, self.dims)
        self.in_channels = input.shape[-self.dims - 1]
        self._check_settings()
        self.weight.materialize(self._weight_shape())
        if isinstance(self.bias, UninitializedTensorMixin):
            self.bias.materialize((self.out_channels,))
        self.reset_parameters()


class LazyConv1d(_LazyConvNd, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConvNd, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConvNd, Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""

    cls_to_become = Conv3d
