"""Norms of vectors and matrices, like that part of `torch.linalg`."""

from minitorch.ops.norms import linalg_norm as norm
from minitorch.ops.norms import matrix_norm, vector_norm

__all__ = ["matrix_norm", "norm", "vector_norm"]
