"""Random programs of views, mutation and hooks: their gradients, errors and the order of backward."""

import random

import numpy as np

from parity_tests.cases.casekit import attempt, wave

PURE = {
    "mul": lambda a, b: a * b,
    "add": lambda a, b: a + b,
    "sin": lambda a, b: a.sin(),
    "tanh": lambda a, b: a.tanh(),
    "t": lambda a, b: a.t(),
    "select": lambda a, b: a[0] if a.ndim else a[None],
    "slice": lambda a, b: a[-1:] if a.ndim else a[None],
}
MUTATING = {
    "mul_": lambda a, b: a.mul_(b * 1),
    "add_": lambda a, b: a.add_(b * 1),
    "copy_": lambda a, b: a.copy_(b * 1),
    "tanh_": lambda a, b: a.tanh_(),
}


def _program(torch, seed, ops, only_some_inputs=False):
    pick, order = random.Random(seed).choice, []
    leaves = [wave(torch, 2, 2, phase=seed + i).double().requires_grad_() for i in range(3)]
    earlier = [x * 1 for x in leaves]  # alive, as the last step's loss is in a training loop
    for i, x in enumerate(leaves):
        x.register_hook(lambda g, i=i: order.append(f"leaf {i}"))
    pool = list(leaves)
    for step in range(10):
        a, b, name = pick(pool), pick(pool), pick(list(ops))
        if name in PURE:
            pool.append(ops[name](a, b))
            pool[-1].register_hook(lambda g, step=step: order.append(step))
        elif not any(a is x or a._base is x for x in leaves) and np.broadcast_shapes(
            tuple(a.shape), tuple(b.shape)
        ) == tuple(a.shape):
            ops[name](a, b)
    loss = sum((pick(pool[3:] or pool) * k).sum() for k in range(1, 5))
    if only_some_inputs:
        return loss, torch.autograd.grad(loss, [leaves[0], pick(pool[1:])], allow_unused=True), order
    loss.backward()
    return loss, [x.grad for x in leaves], order, len(earlier)


def without_mutation(torch):
    return [attempt(_program, torch, seed, PURE) for seed in range(100)]


def with_mutation(torch):
    return [attempt(_program, torch, seed, PURE | MUTATING) for seed in range(100, 500)]


def with_mutation_for_some_inputs(torch):
    return [attempt(_program, torch, seed, PURE | MUTATING, True) for seed in range(500, 700)]
