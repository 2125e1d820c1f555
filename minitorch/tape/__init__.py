"""Autograd's machinery: the nodes that ops record, and the engine that plays them backward.

In PyTorch this is `torch/csrc/autograd`. Its public face is `minitorch.autograd`.
"""
