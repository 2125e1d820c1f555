"""Whether anything else can reach a tensor's memory. PyTorch asks `use_count`, and we ask Python's own count.

A tensor holds its storage, which holds an array. Another tensor over that memory holds the storage too, and
a NumPy view of it, or a message on its way to another process, holds the array.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from minitorch._tensor import Tensor


def _holds_alone(holder: object, field: str) -> bool:
    return sys.getrefcount(getattr(holder, field)) == 2  # the other is the argument of this very call


def is_sole_owner(tensor: Tensor) -> bool:
    """Whether this tensor is the only way to its memory, and shows all of it.

    Pass a fresh `alias`. A tensor that has been read holds the array itself too, and so counts as shared.
    """
    if not (_holds_alone(tensor, "_storage") and _holds_alone(tensor._storage, "_memory")):
        return False
    storage, array = tensor._storage, tensor._storage._memory
    if not storage._resizable or storage._on_write is not None:
        return False  # it is borrowed, or lent (maybe just by its address), or tied to a conjugate
    if type(array.base) is type(array) and _holds_alone(array, "base"):
        array = array.base  # a kernel has reshaped its result
    return array.base is None and array.nbytes == tensor.nbytes  # a slice would keep the whole alive
