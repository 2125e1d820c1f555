"""`DataParallel` for one device. In torch it also splits each batch among several GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import minitorch
from minitorch import Tensor
from minitorch.core.devices import DeviceLike
from minitorch.nn.modules.module import Module

__all__ = ["DataParallel"]


class DataParallel(Module):
    """Calls `module`, whose saved names thus start with "module.". With a GPU, it and its inputs go there."""

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module = module
        self.device_ids: list[int] = []
        if not minitorch.cuda.is_available():
            return
        wanted = range(minitorch.cuda.device_count()) if device_ids is None else device_ids
        if len(wanted) != 1:
            raise NotImplementedError(
                f"minitorch's DataParallel runs on one GPU, not on {len(wanted)}: pass device_ids=[0]"
            )
        index = minitorch.device(wanted[0]).index
        self.device_ids = [minitorch.cuda.current_device() if index is None else index]
        self.output_device, self.dim = output_device, dim  # they matter only to several GPUs
        module.cuda(self.device_ids[0])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            inputs, kwargs = _moved((inputs, kwargs), self.device_ids[0])
        return self.module(*inputs, **kwargs)


def _moved(value: Any, gpu: int) -> Any:
    if isinstance(value, dict):
        return type(value)((key, _moved(each, gpu)) for key, each in value.items())
    if isinstance(value, list | tuple):
        rebuild = getattr(value, "_make", type(value))  # a named tuple has `_make`
        return rebuild(_moved(each, gpu) for each in value)
    return value.cuda(gpu) if isinstance(value, Tensor) else value
