"""The same bits on every run, like `torch.use_deterministic_algorithms`.

Only one kind of kernel here lacks that: additions at an index on a GPU, as in an embedding's gradient, where
threads add in whatever order they finish. With this switch on, `backend.add_at` does them on the CPU.
"""

from minitorch.core.state import settings

__all__ = ["are_deterministic_algorithms_enabled", "use_deterministic_algorithms"]


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Use only kernels that repeat their results exactly. Every op has one, so nothing ever warns."""
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms(): mode must be bool, not {type(mode).__name__}")
    settings.deterministic = mode


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was given."""
    return settings.deterministic
