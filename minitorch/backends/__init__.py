"""Switches for the libraries under the ops, like `torch.backends`.

One of them changes what minitorch computes: `cuda.matmul.allow_tf32`. Scripts set the rest, so they are kept.
"""

from minitorch.backends import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
