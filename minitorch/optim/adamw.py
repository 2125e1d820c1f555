"""AdamW (`torch.optim.AdamW`), from Loshchilov and Hutter, 2019.

Adam divides the gradient by its typical size, and with it any weight decay that was added to the
gradient. AdamW shrinks the parameters directly, so that all of them decay at the same rate.
"""

from __future__ import annotations

from typing import Any

from minitorch import Tensor
from minitorch.optim.adam import Adam
from minitorch.optim.optimizer import ParamsT

__all__ = ["AdamW"]


class AdamW(Adam):
    """Adam with `decoupled_weight_decay=True`. See `adam_update`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # loading Adam's checkpoint must not turn this into Adam
            group["decoupled_weight_decay"] = True
