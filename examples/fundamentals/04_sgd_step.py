"""An optimizer is a loop over parameters. Here is SGD with momentum, beside the real one."""

import copy

import minitorch as torch
from minitorch import nn

LEARNING_RATE, MOMENTUM = 0.1, 0.9

torch.manual_seed(0)
x, target = torch.randn(16, 3), torch.randn(16, 1)
ours = nn.Linear(3, 1)
theirs = copy.deepcopy(ours)

velocities = [torch.zeros_like(parameter) for parameter in ours.parameters()]
optimizer = torch.optim.SGD(theirs.parameters(), lr=LEARNING_RATE, momentum=MOMENTUM)

for step in range(3):
    loss = nn.functional.mse_loss(ours(x), target)
    loss.backward()
    with torch.no_grad():
        for parameter, velocity in zip(ours.parameters(), velocities):
            velocity.mul_(MOMENTUM).add_(parameter.grad)
            parameter -= LEARNING_RATE * velocity  # in place: `parameter = ...` would only rename
            parameter.grad = None

    nn.functional.mse_loss(theirs(x), target).backward()
    optimizer.step()
    optimizer.zero_grad()

    print(f"step {step}: loss {loss.item():.4f}")
    for mine, real in zip(ours.parameters(), theirs.parameters()):
        assert torch.allclose(mine, real, atol=1e-6)

# The velocities are all that the optimizer remembers.
assert torch.allclose(optimizer.state[theirs.weight]["momentum_buffer"], velocities[0], atol=1e-6)
