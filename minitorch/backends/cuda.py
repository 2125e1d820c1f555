"""How exact the GPU's arithmetic must be, like `torch.backends.cuda` and the switches at torch's top level.

TF32 is float32 with 10 of its 23 bits of fraction. GPUs since 2020 multiply matrices much faster in it.
"""

from __future__ import annotations

import warnings
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec

from minitorch.core.state import settings

__all__ = ["is_built", "matmul", "sdp_kernel"]


class MatmulFlags:
    """`allow_tf32`, `fp32_precision` and `set_float32_matmul_precision` are names for one switch."""

    # Hints: half-precision products are always summed in float32.
    allow_fp16_reduced_precision_reduction = True
    allow_bf16_reduced_precision_reduction = True
    _level = "high"  # the name under which TF32 was allowed

    @property
    def allow_tf32(self) -> bool:
        """Whether float32 products on a GPU may round their inputs to TF32."""
        return settings.allow_tf32

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        settings.allow_tf32, self._level = bool(allowed), "high"

    @property
    def fp32_precision(self) -> str:
        """Either "tf32" or "ieee"."""
        return "tf32" if self.allow_tf32 else "ieee"

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("tf32", "ieee", "none"):
            raise RuntimeError(f'Unknown precision {precision!r}; use "tf32" or "ieee"')
        self.allow_tf32 = precision == "tf32"


matmul = MatmulFlags()


def is_built() -> bool:
    """Whether CuPy is installed. There may still be no GPU."""
    return find_spec("cupy") is not None


def sdp_kernel(
    enable_flash: bool = True,
    enable_math: bool = True,
    enable_mem_efficient: bool = True,
    enable_cudnn: bool = True,
) -> AbstractContextManager[None]:
    """The older spelling of `nn.attention.sdpa_kernel`, and like it only a hint."""
    return nullcontext()


def set_float32_matmul_precision(precision: str) -> None:
    """With "high" or "medium", float32 products on a GPU may use TF32. With "highest" they may not."""
    if precision not in ("highest", "high", "medium"):
        warnings.warn(
            f"{precision} is not one of 'highest', 'high', or 'medium'; nothing changed", stacklevel=2
        )
        return
    settings.allow_tf32, matmul._level = precision != "highest", precision


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was given."""
    return matmul._level if settings.allow_tf32 else "highest"
