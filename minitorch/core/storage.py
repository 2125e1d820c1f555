"""Flat memory, like PyTorch's `c10::StorageImpl`. It has no shape and no dtype; tensors lend it both."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from minitorch._runtime import allocator
from minitorch.core import backend
from minitorch.core.backend import Array
from minitorch.core.devices import CPU, device

if TYPE_CHECKING:
    from minitorch._storage import UntypedStorage
    from minitorch._tensor import Tensor

blank = object.__new__  # an instance with no field set. Every op makes two, so it is looked up once


class StorageBase:
    """A run of bytes on one device. Its subclass `UntypedStorage` adds the methods that users call."""

    device: device
    _memory: Array  # row-major; its own shape and dtype no longer matter
    _resizable: bool  # not if the memory is borrowed, from NumPy say
    _has_shrunk: bool  # so that tensors over it may reach too far
    _pinned: bool  # for quick copies to a GPU
    _on_write: Callable[[UntypedStorage], None] | None  # called after each in-place op

    __slots__ = ("device", "_memory", "_resizable", "_has_shrunk", "_pinned", "_on_write", "__weakref__")


class PublicClasses:
    """What ops return. These are built from ops, so they come later, and each enters itself here."""

    storage: type[UntypedStorage]
    tensor: type[Tensor]


public = PublicClasses()


def new_storage(memory: Array, where: device, resizable: bool = True) -> UntypedStorage:
    """A storage over the bytes of a row-major array."""
    storage = blank(public.storage)
    storage._memory, storage.device, storage._resizable = memory, where, resizable
    storage._pinned = storage._has_shrunk = False
    storage._on_write = None
    if where is CPU and resizable and memory.nbytes >= allocator.SMALLEST:
        allocator.heap.note(memory)
    return storage


def _storage_from_host(values: Array, location: str) -> UntypedStorage:
    """Pickles name this function."""
    where, memory = backend.resolve(location), np.require(values, requirements=["WRITEABLE", "OWNDATA"])
    return new_storage(backend.transfer(memory, where), where)
