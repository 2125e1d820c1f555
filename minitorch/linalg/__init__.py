"""Linear algebra, like `torch.linalg`."""

from minitorch.ops.statistics import vector_norm

__all__ = ["vector_norm"]
