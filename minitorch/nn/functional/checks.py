"""The checks of arguments that several layers and losses share."""

from __future__ import annotations

import minitorch
from minitorch import Tensor


def require_floating(name: str, input: Tensor) -> None:
    """Refuse integers and bools, with the exception that torch raises for a dtype with no kernel."""
    if not input.is_floating_point():
        raise NotImplementedError(f"{name} is not implemented for {input.dtype}: convert with .float() first")


def require_constant(name: str, **arguments: Tensor | None) -> None:
    """Refuse an argument that wants a gradient which `name` does not compute."""
    for argument, tensor in arguments.items():
        if tensor is not None and tensor.requires_grad and minitorch.is_grad_enabled():
            raise RuntimeError(
                f"{name} is not differentiable with respect to {argument}: pass {argument}.detach()"
            )
