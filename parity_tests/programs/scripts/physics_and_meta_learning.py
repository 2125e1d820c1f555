"""Derivatives in research: a physics-informed net, MAML, per-sample gradients, an ensemble."""

import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call, grad, hessian, jacrev, jvp, stack_module_state, vmap

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
net = nn.Sequential(nn.Linear(2, 6), nn.Tanh(), nn.Linear(6, 1))
grid = torch.stack(torch.meshgrid(torch.linspace(0, 1, 3), torch.linspace(-1, 1, 3), indexing="ij"), -1)
t, x = (column.clone().requires_grad_() for column in grid.reshape(-1, 2).split(1, 1))


def derivative(u, x):
    return torch.autograd.grad(u, x, grad_outputs=torch.ones_like(u), create_graph=True)[0]


optimizer = torch.optim.NAdam(net.parameters())
plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", patience=0)
for step in range(3):
    u = net(torch.hstack([t, x]))
    residual = derivative(u, t) + u * derivative(u, x) - 0.01 / torch.pi * derivative(derivative(u, x), x)
    loss = residual.square().mean()
    optimizer.zero_grad()
    loss.backward(inputs=list(net.parameters()))
    optimizer.step()
    plateau.step(loss.detach())
    print(f"{loss:.4e}", optimizer.param_groups[0]["lr"])
points = torch.cartesian_prod(torch.rand(2), torch.rand(2))
print(vmap(hessian(lambda p: net(p)[0]))(points).diagonal(dim1=1, dim2=2).sum(-1).detach())
print(torch.autograd.functional.jacobian(net, points[0]), jvp(net, (points,), (torch.ones(4, 2),))[1].data)

classifier = nn.Sequential(
    nn.Conv1d(1, 4, 3), nn.GroupNorm(2, 4), nn.ELU(), nn.AdaptiveMaxPool1d(2), nn.Flatten(), nn.Linear(8, 3)
)
params = dict(classifier.named_parameters())
tasks, answers = torch.randn(3, 4, 1, 8), torch.randint(0, 3, (3, 4))


def task_loss(params, x, y):
    return F.cross_entropy(functional_call(classifier, params, (x,)), y)


def adapted_loss(x, y):
    grads = grad(task_loss)(params, x[:2], y[:2])
    return task_loss({k: params[k] - 0.1 * g for k, g in grads.items()}, x[2:], y[2:])


torch.vmap(adapted_loss)(tasks, answers).mean().backward()
print([round(p.grad.norm().item(), 4) for p in params.values()])

frozen = torch.utils._pytree.tree_map(torch.Tensor.detach, params)
each = vmap(grad(task_loss), (None, 0, 0))(frozen, tasks[0].unsqueeze(1), answers[0].unsqueeze(1))
norms = torch.linalg.vector_norm(torch.cat([g.flatten(1) for g in each.values()], 1), dim=1)
print(norms, torch.einsum("i,i...->...", (1 / norms).clamp(max=1), each["5.bias"]))
jacobians = vmap(jacrev(lambda p, x: functional_call(classifier, p, x[None])[0]), (None, 0))(frozen, tasks[0])
print(sum(torch.einsum("Naf,Maf->NM", j.flatten(2), j.flatten(2)) for j in jacobians.values()))

members = [nn.Sequential(nn.Linear(2, 3), nn.Dropout(0.5)).eval() for _ in range(3)]
base = copy.deepcopy(members[0])
print(vmap(lambda p, b: functional_call(base, (p, b), (points,)))(*stack_module_state(members)).std(0).data)
print(
    torch.autograd.gradcheck(lambda a: torch.linalg.matrix_power(a, 3), torch.randn(2, 2, requires_grad=True))
)
