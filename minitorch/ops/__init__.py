"""The tensor ops, a file for each family: PyTorch's ATen. See `minitorch.dispatch` for how one is defined."""
