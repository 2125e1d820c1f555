"""Data loading, checkpointing and hooks, like `torch.utils`."""

from minitorch.utils import checkpoint, data, hooks

__all__ = ["checkpoint", "data", "hooks"]
