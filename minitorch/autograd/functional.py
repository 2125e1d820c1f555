"""Jacobians and Hessians of functions, like `torch.autograd.functional`."""
