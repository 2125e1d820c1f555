"""A Linear layer with a backward of your own: the way that does nothing, and the way that works."""

import minitorch as torch
from minitorch import nn

calls = []


class HopefulLinear(nn.Linear):
    def backward(self, grad):
        calls.append("Module.backward")


torch.manual_seed(0)
layer, x = HopefulLinear(3, 2).double(), torch.randn(4, 3).double().requires_grad_()
y = layer(x)
y.square().sum().backward()

# The graph is made of ops. A module only calls them, and autograd never learns that it was there.
print(f"the module's output came from {y.grad_fn.name()}; calls: {calls}")
assert calls == []


class Linear(torch.autograd.Function):
    """An op of our own. Autograd does not look inside `forward`, and records one node for all of it."""

    @staticmethod
    def forward(ctx, input, weight, bias):
        ctx.save_for_backward(input, weight)
        return input @ weight.T + bias

    @staticmethod
    def backward(ctx, grad):
        calls.append("Function.backward")
        input, weight = ctx.saved_tensors
        return grad @ weight, grad.T @ input, grad.sum(0)  # one for each argument of forward


inputs = x, layer.weight, layer.bias
y = Linear.apply(*inputs)
gradients = torch.autograd.grad(y.square().sum(), inputs)

print(f"the function's output came from {y.grad_fn.name()}; calls: {calls}")
assert calls == ["Function.backward"]
assert all(torch.allclose(ours, input.grad) for ours, input in zip(gradients, inputs))

# With no built-in layer to compare with, gradcheck nudges each input and measures the slope.
assert torch.autograd.gradcheck(Linear.apply, inputs)
