"""Norms of vectors and matrices, like that part of `torch.linalg`."""

from typing import TYPE_CHECKING

from minitorch.core.missing import explain_attributes as _explain_attributes
from minitorch.ops.norms import linalg_norm as norm
from minitorch.ops.norms import matrix_norm, vector_norm

__all__ = ["matrix_norm", "norm", "vector_norm"]

if not TYPE_CHECKING:
    __getattr__ = _explain_attributes(__name__)
