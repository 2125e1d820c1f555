"""Several threads train and draw at once, and each gets what it would get alone."""

import copy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import minitorch
from minitorch import nn
from minitorch.core.state import state
from minitorch.tape.node import AccumulateGrad


def at_once(work, items):
    """`map`, with a thread for each item, and Python switching between them as often as it can."""
    interval, start = sys.getswitchinterval(), threading.Barrier(len(items))

    def run(item):
        start.wait()
        return work(item)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(items)) as pool:
            return list(pool.map(run, items))
    finally:
        sys.setswitchinterval(interval)


def network():
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8, 2))


def test_each_thread_trains_under_its_own_switches():
    original, x = network(), minitorch.randn(3, 1, 4, 4)

    def train(mode):
        model, losses = copy.deepcopy(original), []
        optimizer = minitorch.optim.Adam(model.parameters(), 0.1)
        for _ in range(5):
            autocast = minitorch.autocast("cpu", enabled=mode == "autocast")
            with autocast, minitorch.set_grad_enabled(mode != "no_grad"):
                loss = model(x).float().square().mean()
            if loss.requires_grad:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            losses.append(loss.item())
        return tuple(losses)

    modes = ["plain", "autocast", "no_grad"]
    together = at_once(train, modes)
    assert together == [train(mode) for mode in modes] and len(set(together)) == 3


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_threads_that_share_a_model_lose_no_gradient(compiled):
    shared, inputs = network().double(), minitorch.randn(4, 3, 1, 4, 4).double().unbind()
    alone, forward = copy.deepcopy(shared), minitorch.compile(shared) if compiled else shared
    at_once(lambda x: [forward(x).sum().backward() for _ in range(10)], inputs)
    (alone(minitorch.cat(inputs)).sum() * 10).backward()
    for ours, expected in zip(shared.parameters(), alone.parameters()):
        minitorch.testing.assert_close(ours.grad, expected.grad)


def test_no_two_threads_draw_the_same_number(device):
    generator = minitorch.Generator(device).manual_seed(0)

    def draw(_):
        options = {"generator": generator, "device": device, "dtype": minitorch.float64}
        return [minitorch.randn((), **options).item() for _ in range(200 if device == "cpu" else 20)]

    numbers = [number for share in at_once(draw, range(4)) for number in share]
    assert len(set(numbers)) == len(numbers)


def test_backward_leaves_the_switches_of_other_threads_alone():
    x, seen = minitorch.ones(1, requires_grad=True), []

    def look_from_another_thread(grad):
        other = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        other.start()
        other.join()

    x.register_hook(look_from_another_thread)
    x.sum().backward()
    assert seen == [True]


def test_two_first_gradients_that_arrive_at_once_both_count():
    """One thread is held just as it copies its gradient, to give the other a chance to do the same."""
    x = minitorch.ones(2, requires_grad=True)
    other = threading.Thread(target=(x * 10).sum().backward)

    class Pause(minitorch.dispatch.Mode):
        def run(self, op, args, kwargs):
            if isinstance(state.backward_pass.running, AccumulateGrad) and other.ident is None:
                other.start()
                other.join(timeout=1)  # it cannot finish, if it must wait for this one
            return super().run(op, args, kwargs)

    loss, seed = x + 0, minitorch.ones(2)  # the seed itself arrives, so it is copied
    with Pause():
        loss.backward(seed)
    other.join()
    assert x.grad.tolist() == [11, 11]
