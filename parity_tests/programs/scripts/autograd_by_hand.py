# Homework: derive the gradients of a two-layer classifier on paper, then let autograd mark them.
import torch
import torch.nn.functional as F

torch.manual_seed(7)
g = torch.Generator().manual_seed(2024)

N, D, H, K = 12, 5, 8, 3
X = torch.randn((N, D), generator=g)
Y = torch.randint(0, K, (N,), generator=g)
W1 = (torch.randn((D, H), generator=g) / D**0.5).requires_grad_()
b1 = torch.zeros(H, requires_grad=True)
W2 = torch.randn((H, K), generator=g) * 0.3
W2.requires_grad = True
params = [W1, b1, W2]

pre = X @ W1 + b1
hid = torch.tanh(pre)
logits = hid @ W2
logp = logits - logits.exp().sum(1, keepdim=True).log()
loss = -logp[range(N), Y].mean()
for t in (pre, hid, logits):
    t.retain_grad()
loss.backward()
print(loss, F.cross_entropy(logits, Y))
print("leaf?", W1.is_leaf, hid.is_leaf, "| X.grad:", X.grad)

node, chain = loss.grad_fn, []
while node is not None:
    chain.append(type(node).__name__)
    node = next((fn for fn, _ in node.next_functions if fn is not None), None)
print(" <- ".join(chain))

with torch.no_grad():
    dlogits = (logits.softmax(1) - F.one_hot(Y, K)) / N
    dhid = dlogits @ W2.T
    dpre = (1 - hid**2) * dhid
    mine = {
        "logits": (dlogits, logits),
        "W2": (hid.T @ dlogits, W2),
        "hid": (dhid, hid),
        "pre": (dpre, pre),
        "b1": (dpre.sum(0), b1),
        "W1": (X.T @ dpre, W1),
    }
for name, (d, t) in mine.items():
    print(f"{name:7s} agrees: {torch.allclose(d, t.grad, atol=1e-6)}  |grad| = {t.grad.norm():.4f}")


class LeakyClip(torch.autograd.Function):
    """Identity inside [-1, 1], a shallow slope outside."""

    @staticmethod
    def forward(ctx, x, slope):
        inside = x.abs() <= 1
        ctx.save_for_backward(inside)
        ctx.slope = slope
        return torch.where(inside, x, x.sign() * (1 - slope) + slope * x)

    @staticmethod
    def backward(ctx, grad_out):
        (inside,) = ctx.saved_tensors
        return torch.where(inside, grad_out, grad_out * ctx.slope), None


probe = torch.tensor([-2.0, -0.5, 0.25, 3.0], dtype=torch.double, requires_grad=True)
print(LeakyClip.apply(probe, 0.1))
print("gradcheck:", torch.autograd.gradcheck(lambda v: LeakyClip.apply(v, 0.1), (probe,)))

for step in range(41):
    loss = F.cross_entropy(LeakyClip.apply(X @ W1 + b1, 0.1) @ W2, Y)
    for p in params:
        p.grad = None
    loss.backward()
    for p in params:
        p.data += -0.3 * p.grad
    if step % 10 == 0:
        print(f"step {step:2d}  loss {loss.item():.4f}")

# Gradients accumulate, and hooks can rewrite them on the way.
x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
(x * x).sum().backward()
handle = x.register_hook(lambda grad: grad * 100)
(x * 2).backward(torch.tensor([1.0, 0.0, -1.0]))
handle.remove()
print(x, x.grad)

s = torch.tensor(0.5, requires_grad=True)
(first,) = torch.autograd.grad(s.sin() * s, s, create_graph=True)
(second,) = torch.autograd.grad(first, s)
print(f"f' = {first.item():.4f}, f'' = {second.item():.4f}")


def twice():
    y = x.exp().sum()
    y.backward()
    y.backward()


def overwritten():
    y = x.exp()
    y += 1
    y.sum().backward()


mistakes = {
    "backward twice": twice,
    "saved tensor overwritten": overwritten,
    "in-place on a leaf": lambda: x.add_(1),
    "backward of a vector": lambda: (x * 2).backward(),
    "numpy() with grad": lambda: x.numpy(),
    "detached": lambda: x.detach().sum().backward(),
}
for what, attempt in mistakes.items():
    try:
        attempt()
        print(what, "-> allowed")
    except RuntimeError:
        print(what, "-> RuntimeError")
