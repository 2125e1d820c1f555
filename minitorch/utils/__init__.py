"""Data loading, checkpointing and hooks, like `torch.utils`."""

from minitorch.utils import data, hooks

__all__ = ["data", "hooks"]
