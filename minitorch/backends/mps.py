"""Apple's GPUs, like `torch.backends.mps`. minitorch cannot use them; scripts ask all the same."""

__all__ = ["is_available", "is_built"]


def is_available() -> bool:
    """Always False."""
    return False


def is_built() -> bool:
    """Always False."""
    return False
