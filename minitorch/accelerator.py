"""The GPU without saying which kind, like `torch.accelerator`. The only kind here is CUDA."""

from __future__ import annotations

from minitorch import cuda
from minitorch.core.devices import DeviceLike
from minitorch.core.devices import device as Device

__all__ = [
    "current_accelerator",
    "current_device_index",
    "current_stream",
    "device_count",
    "device_index",
    "empty_cache",
    "is_available",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "set_device_index",
    "synchronize",
]

is_available = cuda.is_available
device_count = cuda.device_count
current_device_index = cuda.current_device
current_stream = cuda.current_stream
empty_cache = cuda.empty_cache
memory_allocated = cuda.memory_allocated
memory_reserved = cuda.memory_reserved
max_memory_allocated = cuda.max_memory_allocated
max_memory_reserved = cuda.max_memory_reserved
reset_peak_memory_stats = cuda.reset_peak_memory_stats


def current_accelerator(check_available: bool = False) -> Device | None:
    """`device("cuda")`, or None if there is no GPU."""
    return Device("cuda") if is_available() else None


def set_device_index(device: DeviceLike, /) -> None:
    """Choose this thread's current GPU."""
    cuda.set_device(device)


def synchronize(device: DeviceLike | None = None, /) -> None:
    """Wait until the GPU has done all that it was given."""
    cuda.synchronize(device)


class device_index(cuda.device):
    """In this block the given GPU is the current one. None changes nothing."""

    def __init__(self, device: int | None, /) -> None:
        super().__init__(device)
