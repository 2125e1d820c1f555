"""Intel GPUs, like `torch.xpu`. minitorch cannot use them; scripts ask while they look for a device."""

__all__ = ["device_count", "is_available"]


def is_available() -> bool:
    """Always False."""
    return False


def device_count() -> int:
    """Always 0."""
    return 0
