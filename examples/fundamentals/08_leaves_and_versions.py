"""Which tensors get a .grad, which may be overwritten, and how autograd notices when one was."""

import minitorch as torch


def error_of(action):
    try:
        action()
    except RuntimeError as error:
        print(f"RuntimeError: {error}\n")
        return str(error)
    raise AssertionError("that should have been refused")


# A leaf is a tensor that no recorded op made. Backward ends at the leaves, and fills their .grad.
w = torch.tensor([1.0, 2.0], requires_grad=True)
y = w * 3
assert w.is_leaf and w.grad_fn is None
assert not y.is_leaf and y.grad_fn.name() == "MulBackward0"
y.retain_grad()  # any other tensor has to ask
y.sum().backward()
assert w.grad.tolist() == [3, 3] and y.grad.tolist() == [1, 1]

# Overwriting a leaf would lose the value that its gradient is for. Optimizers do it under no_grad.
assert "leaf" in error_of(lambda: w.add_(1))
with torch.no_grad():
    w.add_(1)

# Each write counts up a version, which a tensor shares with its views.
y = w * 3
first = y[0]
y.add_(1)
assert y._version == first._version == 1

# That write was harmless, since the derivative of `w * 3` does not need y. That of exp is its result.
y.sum().backward()
y = w.exp()
y.add_(1)
assert "modified by an inplace operation" in error_of(y.sum().backward)

# `.data` is the same memory with a counter of its own. The check is fooled, and the gradient is wrong.
y = w.exp()
y.data.add_(1)
(gradient,) = torch.autograd.grad(y.sum(), w)
print(f"through .data: {gradient.tolist()}, but the derivative is {w.exp().tolist()}")
assert y._version == 0 and torch.allclose(gradient, w.exp() + 1)
