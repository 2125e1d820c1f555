"""Batch norm over the batches of all ranks together, like `torch.nn.SyncBatchNorm`.

The statistics are sums, so an all-reduce gives them. Each rank's sum reaches every rank's loss, so the
derivative of that all-reduce is an all-reduce too, and autograd does the rest.
"""

from __future__ import annotations

from typing import Any

import minitorch
from minitorch import Tensor
from minitorch.autograd.function import Function
from minitorch.distributed import collectives, groups
from minitorch.nn.modules.batchnorm import _BatchNorm
from minitorch.nn.modules.module import Module
from minitorch.nn.parameter import Device, DType


class _SumOverRanks(Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor, group: collectives.Group) -> Tensor:
        ctx.group, total = group, own.clone()
        collectives.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _SumOverRanks.apply(grad, ctx.group), None


class SyncBatchNorm(_BatchNorm):
    """For batches too small to normalise alone. In one process, or after `eval()`, it is plain batch norm."""

    _ranks = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: collectives.Group = None,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def forward(self, input: Tensor) -> Tensor:
        group = self.process_group
        if not (self.training and groups.is_initialized() and groups.get_world_size(group) > 1):
            return super().forward(input)
        self._check_input_dim(input)
        channels_last = input.to(minitorch.promote_types(input.dtype, minitorch.float32)).movedim(1, -1)
        rows = channels_last.flatten(0, -2)
        sums = _SumOverRanks.apply(minitorch.cat([rows.sum(0), rows.new_tensor([len(rows)])]), group)
        count = sums[-1].detach()
        mean = sums[:-1] / count
        var = _SumOverRanks.apply((rows - mean).square().sum(0), group) / count
        self._track(mean.detach(), var.detach() * count / (count - 1))
        output: Tensor = (channels_last - mean) * (var + self.eps).rsqrt()
        output = output if self.weight is None else output * self.weight
        output = output if self.bias is None else output + self.bias
        return output.movedim(-1, 1).to(input.dtype).contiguous()

    def _track(self, mean: Tensor, var: Tensor) -> None:
        if self.track_running_stats and (batches := self.num_batches_tracked) is not None:
            batches.add_(1)
            momentum = 1 / int(batches) if self.momentum is None else self.momentum
            for running, value in (self.running_mean, mean), (self.running_var, var):
                if running is not None:
                    running.lerp_(value.to(running.dtype), momentum)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: collectives.Group = None) -> Module:
        """The model with each batch norm replaced by one of these, which takes over its tensors."""
        if not isinstance(module, _BatchNorm):
            for name, child in module.named_children():
                module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
            return module
        settings = module.eps, module.momentum, module.affine, module.track_running_stats
        synced = cls(module.num_features, *settings, process_group).train(module.training)
        synced._parameters.update(module._parameters)
        synced._buffers.update(module._buffers)
        return synced
