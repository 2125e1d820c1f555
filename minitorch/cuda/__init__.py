"""GPUs, through CuPy, like `torch.cuda`. Importing this does not import CuPy."""

from minitorch.core import backend

__all__ = ["device_count", "is_available", "synchronize"]


def is_available() -> bool:
    """Whether CuPy is installed and finds a GPU."""
    return backend.gpu_count() > 0


def device_count() -> int:
    """The number of GPUs."""
    return backend.gpu_count()


def synchronize() -> None:
    """Wait for the GPU."""
    backend.cupy().cuda.Device().synchronize()
    backend.raise_failed_checks()
