"""Two bugs that everyone meets: memory that grows with every step, and a gradient that is NaN."""

import warnings

import minitorch as torch


def graph_size(tensor):
    """The number of nodes that this tensor keeps alive."""
    seen, unvisited = set(), [tensor.grad_fn]
    while unvisited:
        node = unvisited.pop()
        if node is not None and node not in seen:
            seen.add(node)
            unvisited += [child for child, _ in node.next_functions]
    return len(seen)


# The leak. A running total of losses is a tensor with a history: that of every step so far.
w = torch.ones(3, requires_grad=True)
leaky, detached, sizes = torch.zeros(()), torch.zeros(()), []
for _ in range(5):
    loss = (w * w).sum()
    loss.backward()
    leaky += loss
    detached += loss.detach()  # or loss.item()
    sizes.append(graph_size(leaky))

print(f"nodes behind the total: {sizes}; with detach(): {graph_size(detached)}")
assert sizes == [4, 7, 10, 13, 16] and graph_size(detached) == 0 and leaky == detached

# The NaN. `where` hides the bad values on the way forward, but backward computes 0 * NaN for them.
x = torch.tensor([4.0, -1.0], requires_grad=True)
y = torch.where(x > 0, x.sqrt(), 0)
y.sum().backward()
print(f"values {y.tolist()}, gradient {x.grad.tolist()}")
assert y.isfinite().all() and x.grad[1].isnan()

# Anomaly mode stops at the node that made the first NaN, and warns with the line that recorded it.
culprit = ""
with warnings.catch_warnings(record=True) as warned, torch.autograd.set_detect_anomaly(True):
    warnings.simplefilter("always")
    try:
        torch.where(x > 0, x.sqrt(), 0).sum().backward()
    except RuntimeError as error:
        culprit = str(error)
print(culprit)
assert "SqrtBackward0" in culprit and "x.sqrt()" in str(warned[-1].message)

# The cure is to keep the bad input away from sqrt altogether.
safe = torch.where(x > 0, x, 1)
(gradient,) = torch.autograd.grad(torch.where(x > 0, safe.sqrt(), 0).sum(), x)
assert gradient.tolist() == [0.25, 0]
