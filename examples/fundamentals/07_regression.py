"""Fit a line, and then a parabola, to the same points. Both are one Linear layer: only the inputs differ."""

import minitorch as torch
from minitorch import nn

NOISE = 0.1

torch.manual_seed(0)
x = torch.linspace(-2, 2, 100).unsqueeze(1)
y = 1.5 * x**2 - 2 * x + 0.5 + NOISE * torch.randn_like(x)


def fit(features):
    """Return the weights followed by the bias, and the last loss."""
    model = nn.Linear(features.shape[1], 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(200):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(features), y)
        loss.backward()
        optimizer.step()
    return torch.cat([model.weight[0], model.bias]).detach(), loss.item()


(slope, intercept), line_loss = fit(x)
print(f"line:     {slope:.2f} x {intercept:+.2f}, loss {line_loss:.3f}")

# The best line has a closed form, and gradient descent has found it.
best_slope = ((x - x.mean()) * y).sum() / ((x - x.mean()) ** 2).sum()
assert abs(slope - best_slope) < 1e-3 and abs(intercept - (y.mean() - best_slope * x.mean())) < 1e-3

(a, b, c), parabola_loss = fit(torch.cat([x**2, x], dim=1))
print(f"parabola: {a:.2f} x**2 {b:+.2f} x {c:+.2f}, loss {parabola_loss:.3f}")

# The parabola leaves nothing unexplained but the noise. No amount of training would get the line there.
assert abs(a - 1.5) < 0.05 and abs(b + 2) < 0.05 and abs(c - 0.5) < 0.05
assert parabola_loss < 2 * NOISE**2 < 1 < line_loss
