"""Weight normalisation (Salimans and Kingma, 2016). Mirrors `torch.nn.utils.weight_norm`.

The weight becomes `g * v / ‖v‖`, so that its length `g` and its direction `v` are trained separately.
Here a hook computes it before each call. `parametrizations.weight_norm` is the newer way to do the same.
"""

from __future__ import annotations

from dataclasses import dataclass

import minitorch
from minitorch import Tensor
from minitorch.nn.modules.convert import AnyModule
from minitorch.nn.modules.module import Module
from minitorch.nn.parameter import Parameter
from minitorch.nn.utils.weight_hook import WeightHook

__all__ = ["remove_weight_norm", "weight_norm"]


def slice_norms(weight: Tensor, dim: int | None) -> Tensor:
    """The norm of each slice along `dim`. For None (and, as in torch, for -1) the norm of the whole."""
    if dim is None or dim == -1:
        return minitorch.linalg.vector_norm(weight)
    shape = [1] * weight.dim()
    shape[dim] = weight.size(dim)
    return minitorch.linalg.vector_norm(weight.movedim(dim, 0).reshape(shape[dim], -1), dim=1).view(shape)


def join_weight(length: Tensor, direction: Tensor, dim: int | None) -> Tensor:
    """The weight whose slices have these lengths and directions."""
    return direction * (length / slice_norms(direction, dim))


@dataclass
class WeightNorm(WeightHook):
    dim: int | None

    def compute_weight(self, module: Module) -> Tensor:
        return join_weight(getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v"), self.dim)


def weight_norm(module: AnyModule, name: str = "weight", dim: int | None = 0) -> AnyModule:
    """Replace a parameter by two, `weight_g` and `weight_v`. Each slice along `dim` has its own length."""
    weight = WeightNorm.original(module, name).detach()
    module.register_parameter(f"{name}_g", Parameter(slice_norms(weight, dim)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    hook = WeightNorm(name, dim)
    hook.attach(module, hook.compute_weight(module))
    return module


def remove_weight_norm(module: AnyModule, name: str = "weight") -> AnyModule:
    """Make the weight a plain parameter again, with its present value."""
    WeightNorm.remove(module, name, suffixes=("g", "v"))
    return module
