"""Instance normalisation, like `torch.nn.modules.instancenorm`: each channel of each sample on its own."""

from __future__ import annotations

import warnings

from minitorch import Tensor
from minitorch.nn import functional as F
from minitorch.nn.modules.batchnorm import _NormBase
from minitorch.nn.parameter import Device, DType

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(_NormBase):
    """Unlike batch norm, it has neither parameters nor running statistics unless they are asked for."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batched = input.ndim == max(self._ranks)
        batch = input if batched else input.unsqueeze(0)
        if batch.shape[1] != self.num_features:
            problem = f"the input has {batch.shape[1]} channels, but num_features is {self.num_features}"
            if self.affine:
                raise ValueError(problem)
            warnings.warn(problem, stacklevel=2)
        statistics = self.running_mean, self.running_var
        from_input = self.training or not self.track_running_stats
        result = F.instance_norm(
            batch, *statistics, self.weight, self.bias, from_input, self.momentum or 0.0, self.eps
        )
        return result if batched else result.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Instance norm of an ([N,] C, L) input."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Instance norm of an ([N,] C, H, W) input."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Instance norm of an ([N,] C, D, H, W) input."""

    _ranks = (4, 5)
