"""The layers' work on arrays, tuned for NumPy or written for CUDA, like PyTorch's `native/cpu` and `cuda`.

What each layer computes stands in the package above, so read that first.
"""
