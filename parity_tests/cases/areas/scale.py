"""Deep and wide graphs, memory, threads and absurd requests."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from parity_tests.cases.casekit import attempt, leaf


def deep_chain_backward(torch):
    x = leaf(torch, 1.0)
    y = x
    for _ in range(100_000):
        y = y + 1
    y.backward()
    return y, x.grad


def deep_chain_freed_without_backward(torch):
    x = leaf(torch, 1.0)
    y, alive = x, weakref.ref(x)
    for _ in range(100_000):
        y = y.tanh()
    del x, y
    return alive() is None


def wide_fan_in(torch):
    x = leaf(torch, [1.0, 2.0])
    torch.stack([x * (i % 3) for i in range(20_000)]).sum().backward()
    return x.grad


def backward_frees_saved_memory_without_gc(torch):
    gc.disable()
    try:
        data = np.ones(4, dtype=np.float32)
        alive, x = weakref.ref(data), torch.ones(4, requires_grad=True)
        loss = (x * torch.from_numpy(data)).exp().sum()
        del data
        held = alive() is not None
        loss.backward()
        return held, alive() is None, loss
    finally:
        gc.enable()


def backward_from_two_threads(torch):
    w = leaf(torch, [1.0] * 1000)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda k: [(w * k).sum().backward() for _ in range(500)], (1, 2)))
    return w.grad.min(), w.grad.max()


def no_grad_is_thread_local(torch):
    x = leaf(torch, [1.0])
    with torch.no_grad(), ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: x * 2).result(), x * 2


def absurd_allocation(torch):
    return (
        attempt(torch.empty, 10**15),
        attempt(torch.zeros, 2**40, 2**40),
        attempt(torch.ones, -1),
        torch.ones(1),
    )


def self_containing_list(torch):
    only, mixed = [], [1.0]
    only.append(only)
    mixed.append(mixed)
    return [isinstance(attempt(torch.tensor, v), (TypeError, ValueError)) for v in (only, mixed)]
