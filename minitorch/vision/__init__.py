"""Image data sets, transforms and models, like `torchvision`, whose place it takes under the runner.

All of it is an ordinary client of minitorch. Pillow decodes, encodes and resamples the pictures.
"""

from typing import TYPE_CHECKING

from minitorch._compat.missing import explain_attributes as _explain_attributes
from minitorch.torch_version import TorchVersion as _TorchVersion

try:
    import PIL as _PIL  # noqa: F401
except ModuleNotFoundError:
    raise ModuleNotFoundError("minitorch.vision needs Pillow: pip install pillow", name="PIL") from None

from minitorch.vision import datasets, io, models, ops, transforms, utils

__all__ = ["datasets", "io", "models", "ops", "transforms", "utils"]
__version__ = _TorchVersion("0.28.0")  # of the torchvision that this mirrors

if not TYPE_CHECKING:
    __getattr__ = _explain_attributes(__name__)
