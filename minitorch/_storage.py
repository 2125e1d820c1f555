"""What users can do with a storage, like `torch/storage.py`: read it as a list, share it, map it from a file.

Ops need none of this. They see only the memory: see `core/storage.py`.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from minitorch._runtime import shared_memory
from minitorch._runtime.forking import fork_safe, while_no_kernel_runs
from minitorch.core import backend, dtypes
from minitorch.core.backend import Array
from minitorch.core.devices import CPU, DeviceLike, device
from minitorch.core.state import settings, state
from minitorch.core.storage import StorageBase, _storage_from_host, new_storage, public


class Cells:
    """A storage's memory as a list that can be printed, read and written."""

    __slots__ = ()
    dtype: dtypes.dtype
    device: device

    def untyped(self) -> UntypedStorage:
        """The bytes themselves."""
        raise NotImplementedError

    def _cells(self, to_write: bool = False) -> Array:
        """The memory as an array. No op sees what is done with it, so tell those who watch ops."""
        storage = self.untyped()
        for mode in state.modes:
            mode.meet_storage(storage)
        if to_write and storage._on_write is not None:
            storage._on_write(storage)
        return backend.window(storage._memory, self.dtype, (len(self),), (1,), 0)

    def nbytes(self) -> int:
        """The size in bytes."""
        return int(self.untyped()._memory.nbytes)

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.nbytes()

    def element_size(self) -> int:
        """The size of one cell in bytes."""
        return self.dtype.itemsize

    def size(self) -> int:
        """The number of cells."""
        return self.nbytes() // self.element_size()

    __len__ = size

    def data_ptr(self) -> int:
        """The address of the first cell. Tensors that share memory agree on it."""
        return self.device.backend.address(self.untyped()._memory) if self.nbytes() else 0

    def tolist(self) -> list[Any]:
        """Every cell, as Python numbers."""
        return list(backend.widened(backend.transfer(self._cells(), CPU)).tolist())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def _position(self, index: int) -> int:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} out of range for storage of size {len(self)}")
        return index % len(self)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return backend.widened(backend.transfer(self._cells()[self._position(index)], CPU)).item()
        if index.step not in (None, 1):
            raise RuntimeError(
                f"a storage is one run of memory, so it cannot be sliced with step {index.step}"
            )
        part = self._cells(to_write=True)[index]
        self.untyped()._resizable = False  # the slice could not follow it to new memory
        return new_storage(part, self.device, resizable=False)

    def __setitem__(self, index: int | slice, value: float) -> None:
        cell = np.array(value).astype(self.dtype.numpy)[()]
        with self.device.backend.current():
            self._cells(to_write=True)[index if isinstance(index, slice) else self._position(index)] = cell

    def fill_(self, value: float) -> Self:
        """Set every cell."""
        self[:] = value
        return self

    def _describe(self) -> str:
        return f"device={self.device}"

    def __repr__(self) -> str:
        kind = f"{settings.package_name}.storage.{type(self).__name__}({self._describe()})"
        return "".join(f" {cell}\n" for cell in self) + f"[{kind} of size {len(self)}]"


class UntypedStorage(StorageBase, Cells):
    """A run of bytes on one device, made from a number of bytes or from their values."""

    __slots__ = ()
    dtype = dtypes.uint8

    def __init__(self, source: int | Sequence[int] = 0, *, device: DeviceLike | None = None) -> None:
        self.device = backend.resolve(device)
        values = np.zeros(source, np.uint8) if isinstance(source, int) else np.array(list(source), np.uint8)
        self._memory, self._resizable = backend.transfer(values, self.device), True
        self._pinned = self._has_shrunk = False
        self._on_write = None

    @staticmethod
    def from_file(filename: str, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """The first `nbytes` of a file, mapped into memory. Writes reach the file only if it is `shared`."""
        if nbytes == 0:
            return UntypedStorage()
        if shared:
            open(filename, "ab").close()  # it is made if need be, and memmap makes it long enough
        try:
            mapped = np.memmap(filename, np.uint8, "r+" if shared else "c", shape=(nbytes,))
        except (OSError, ValueError) as error:
            raise RuntimeError(f"unable to map {nbytes} bytes of the file {filename}: {error}") from None
        storage = new_storage(np.asarray(mapped), CPU, resizable=False)
        if not shared:
            storage.__class__, storage._resizable = _PrivateMapping, True
        return storage

    def untyped(self) -> UntypedStorage:
        return self

    def resize_(self, size: int) -> Self:
        """Move to new memory of `size` bytes. Every tensor over this storage follows."""
        if not self._resizable:
            raise RuntimeError("Trying to resize storage that is not resizable; clone() the tensor first")
        memory = self.device.backend.empty((size,), dtypes.uint8.numpy)
        self._has_shrunk |= size < self.nbytes()  # so tensors over it may now reach too far
        kept = min(size, self.nbytes())
        with self.device.backend.current():
            memory[:kept] = self._cells()[:kept]
        self._memory = memory
        return self

    def is_shared(self) -> bool:
        """Whether other processes can map this memory. As in torch, that of a GPU counts."""
        return self.device.type == "cuda" or shared_memory.segment_of(self._memory) is not None

    def share_memory_(self) -> Self:
        """Move to memory that other processes can map. Every tensor over this storage follows."""
        if self.device is not CPU or self.is_shared():
            return self
        with while_no_kernel_runs(), shared_memory.moving:
            if not self.is_shared():  # by another thread, while we waited
                self._memory = shared_memory.copy_of(self._cells(to_write=True))
                self._resizable = self._pinned = False  # the others could not follow it to new memory
        return self

    def cpu(self) -> UntypedStorage:
        """This storage on the CPU."""
        return self._moved(CPU)

    def cuda(self, device: DeviceLike | None = None) -> UntypedStorage:
        """This storage on a GPU."""
        return self._moved(backend.resolve("cuda" if device is None else device))

    def _moved(self, to: device) -> UntypedStorage:
        return self if to is self.device else new_storage(backend.transfer(self._cells(), to), to)

    def __deepcopy__(self, memo: dict[int, Any]) -> UntypedStorage:
        with self.device.backend.current():
            return new_storage(self._cells().copy(), self.device)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.device.backend.has_values:
            return _unset_storage, (self.nbytes(), str(self.device))
        return _storage_from_host, (backend.transfer(self._cells(), CPU), str(self.device))


public.storage = UntypedStorage
_moving = fork_safe(threading.RLock())  # transformers cuts slices in several threads, and one copy is enough


class _PrivateMapping(UntypedStorage):
    """A file that is mapped only to be read. safetensors cuts a slice from it for each weight."""

    __slots__ = ()

    def __getitem__(self, index: int | slice) -> Any:
        # Older files put all their weights at odd addresses, from which NumPy would copy them for every
        # product. So before the first slice is cut, while the memory may still move, move it along.
        shift = -index.indices(len(self))[0] % 8 if isinstance(index, slice) else 0
        with _moving:
            if shift and self._resizable:
                moved = np.empty(shift + len(self), np.uint8)[shift:]
                moved[:] = self._memory
                self._memory = moved
            return super().__getitem__(index)

    def resize_(self, size: int) -> Self:
        raise RuntimeError("Trying to resize storage that is not resizable; clone() the tensor first")


def _unset_storage(nbytes: int, location: str) -> UntypedStorage:
    return UntypedStorage(device=location).resize_(nbytes)
