"""Names for annotations, like `torch.types`."""

from __future__ import annotations

import os
from typing import IO, TypeAlias

import minitorch
from minitorch import Size, Tensor

__all__ = ["Device", "FileLike", "Number", "Storage"]

Number: TypeAlias = int | float | bool
Device: TypeAlias = minitorch.device | str | int | None
FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]
Storage: TypeAlias = minitorch.UntypedStorage | minitorch.TypedStorage

# Private by their names, but widely imported.
_bool, _int, _float = bool, int, float
_device, _dtype = minitorch.device, minitorch.dtype
_size: TypeAlias = Size | list[int] | tuple[int, ...]
_TensorOrTensors: TypeAlias = Tensor | list[Tensor] | tuple[Tensor, ...]
