"""Walk down to a minimum of x**4 - 3 * x**3 + 2: first with calculus, then with autograd."""

import minitorch as torch

STEPS, LEARNING_RATE, START = 60, 0.01, 4.0


def quartic(x):
    return x**4 - 3 * x**3 + 2


def slope(x):
    return 4 * x**3 - 9 * x**2  # zero at 9/4, which is the minimum


by_hand = START
for _ in range(STEPS):
    by_hand -= LEARNING_RATE * slope(by_hand)

x = torch.tensor(START, dtype=torch.float64, requires_grad=True)
for _ in range(STEPS):
    quartic(x).backward()  # the same function; on a tensor it also records how it was computed
    with torch.no_grad():  # the step is no part of the function, so it is not recorded
        x -= LEARNING_RATE * x.grad
    x.grad = None  # backward adds to .grad, so the old slope has to go

print(f"by hand {by_hand:.6f}, with autograd {x.item():.6f}, exactly {9 / 4}")
assert abs(x.item() - by_hand) < 1e-12
assert abs(x.item() - 9 / 4) < 1e-4
