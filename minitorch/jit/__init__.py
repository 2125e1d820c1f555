"""The two questions of `torch.jit` that ordinary code asks. minitorch has no TorchScript."""

from typing import TYPE_CHECKING

from minitorch.core.missing import explain_attributes

__all__ = ["is_scripting", "is_tracing"]


def is_scripting() -> bool:
    """Always False."""
    return False


def is_tracing() -> bool:
    """Always False."""
    return False


if not TYPE_CHECKING:
    __getattr__ = explain_attributes(__name__)
