"""A loss is any function of tensors that ends in one number. Write two, and autograd does the rest."""

import minitorch as torch
from minitorch.nn import functional as F


def mse(prediction, target):
    return ((prediction - target) ** 2).mean()


def naive_cross_entropy(logits, labels):
    probabilities = logits.exp() / logits.exp().sum(1, keepdim=True)
    return -probabilities[torch.arange(len(labels)), labels].log().mean()


def cross_entropy(logits, labels):
    # Shifting a row changes none of its probabilities, and once its largest is 0, exp cannot overflow.
    shifted = logits - logits.amax(1, keepdim=True)
    log_probabilities = shifted - shifted.exp().sum(1, keepdim=True).log()
    return -log_probabilities[torch.arange(len(labels)), labels].mean()


torch.manual_seed(0)
x = torch.randn(4, 3, requires_grad=True)
values, labels = torch.randn(4, 3), torch.tensor([0, 2, 1, 2])

for ours, builtin, target in [(mse, F.mse_loss, values), (cross_entropy, F.cross_entropy, labels)]:
    loss, expected = ours(x, target), builtin(x, target)
    print(f"{ours.__name__}: ours {loss.item():.5f}, built in {expected.item():.5f}")
    assert torch.allclose(loss, expected)
    assert torch.allclose(*torch.autograd.grad(loss, x), *torch.autograd.grad(expected, x), atol=1e-6)

# Cross-entropy's gradient is worth knowing by heart: the probabilities, less 1 at the right answer.
cross_entropy(x, labels).backward()
assert torch.allclose(x.grad, (x.softmax(1) - F.one_hot(labels, 3)) / len(labels), atol=1e-6)

# The naive form is the same mathematics, until the model becomes confident.
assert torch.allclose(naive_cross_entropy(x, labels), cross_entropy(x, labels))
naive, shifted = naive_cross_entropy(1000 * x, labels), cross_entropy(1000 * x, labels)
print(f"on large logits: naive {naive.item()}, shifted {shifted.item():.1f}")
assert not naive.isfinite() and torch.allclose(shifted, F.cross_entropy(1000 * x, labels))
