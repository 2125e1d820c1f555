"""The part of `torch.nn.parallel` that a script on one device needs."""

from typing import TYPE_CHECKING

from minitorch.core.missing import explain_attributes
from minitorch.nn.parallel.data_parallel import DataParallel

__all__ = ["DataParallel"]

if not TYPE_CHECKING:
    __getattr__ = explain_attributes(__name__)
