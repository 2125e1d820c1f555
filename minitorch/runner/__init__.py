"""Run unmodified PyTorch code: `alias` makes `import torch` mean minitorch, and `command` starts a script."""

from minitorch.runner.alias import alias_as_torch

__all__ = ["alias_as_torch"]
