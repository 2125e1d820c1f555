"""The gradient of a two-layer network by hand: the forward lines again, from the last to the first."""

import minitorch as torch

torch.manual_seed(0)
x, target = torch.randn(8, 3), torch.randn(8, 2)
w1, b1 = torch.randn(3, 5, requires_grad=True), torch.randn(5, requires_grad=True)
w2, b2 = torch.randn(5, 2, requires_grad=True), torch.randn(2, requires_grad=True)

z = x @ w1 + b1
hidden = z.relu()
output = hidden @ w2 + b2
loss = ((output - target) ** 2).mean()

# d_thing is the derivative of the loss with respect to `thing`, and has its shape.
with torch.no_grad():
    d_output = 2 * (output - target) / output.numel()
    d_w2 = hidden.T @ d_output
    d_b2 = d_output.sum(0)  # b2 was broadcast to every row, so it collects from every row
    d_hidden = d_output @ w2.T
    d_z = d_hidden * (z > 0)  # relu lets a gradient through where it let a value through
    d_w1 = x.T @ d_z
    d_b1 = d_z.sum(0)

loss.backward()

for name, parameter, by_hand in [("w1", w1, d_w1), ("b1", b1, d_b1), ("w2", w2, d_w2), ("b2", b2, d_b2)]:
    print(f"{name}: the largest difference from backward() is {(parameter.grad - by_hand).abs().max():.1e}")
    assert torch.allclose(parameter.grad, by_hand, atol=1e-5)
