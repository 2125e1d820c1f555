"""DataParallel on two GPUs gives what torch's model does on the CPU, with the batch split by hand."""

import copy
import sys
from collections import namedtuple

import pytest
from launching_ranks import run

import minitorch
from minitorch import nn

Result = namedtuple("Result", "scores loss")


@pytest.fixture
def gpus():
    if minitorch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")


def build(lib):
    class Model(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.norm, self.last = lib.nn.Linear(3, 3), lib.nn.BatchNorm1d(3), lib.nn.Linear(3, 3)
            self.last.weight = self.first.weight
            self.seen = []

        def forward(self, x, extras):
            self.seen.append((str(x.device), len(x)))
            scores = self.last(self.norm(self.first(x)).tanh()) * extras["scale"] + extras["shift"]
            return {"result": Result(scores, scores.square().mean()), "nothing": None}

    lib.manual_seed(0)
    return Model().double(), lib.rand(5, 3).double().requires_grad_(), lib.rand(5, 1).double()


def test_a_batch_on_two_cuda_devices(gpus):
    import torch

    ours, x, shift = build(minitorch)
    output = nn.DataParallel(ours.cuda(), output_device=1)(x, extras={"scale": 2, "shift": shift})
    scores, losses = output["result"]
    losses.sum().backward()
    assert (ours.seen, str(scores.device), output["nothing"]) == (
        [("cuda:0", 3), ("cuda:1", 2)],
        "cuda:1",
        None,
    )

    theirs, their_x, shift = build(torch)
    twin = copy.deepcopy(theirs)  # whose running statistics are dropped
    halves = [
        model(part, {"scale": 2, "shift": shifts})["result"]
        for model, part, shifts in zip((theirs, twin), their_x.chunk(2), shift.chunk(2))
    ]
    sum(half.loss for half in halves).backward()
    pairs = [(scores, torch.cat([half.scores for half in halves])), (x.grad, their_x.grad)]
    pairs += [(losses, torch.stack([half.loss for half in halves])), *zip(ours.buffers(), theirs.buffers())]
    pairs += [
        (a.grad, b.grad + c.grad)
        for a, b, c in zip(ours.parameters(), theirs.parameters(), twin.parameters())
    ]
    for found, expected in pairs:
        torch.testing.assert_close(torch.from_numpy(found.detach().cpu().numpy()), expected.detach())


def test_small_batches_and_other_dimensions_on_cuda(gpus):
    model = nn.Linear(3, 2).cuda(1)
    for shape, dim in (((1, 3), 0), ((2, 5, 3), 1)):
        x = minitorch.rand(shape)
        output = nn.DataParallel(model, [1, 0], dim=dim)(x)
        assert minitorch.allclose(output, model(x.cuda(1)), atol=1e-6)


def test_a_module_on_the_wrong_cuda_device(gpus):
    with pytest.raises(RuntimeError, match="must have its parameters and buffers on device cuda:0"):
        nn.DataParallel(nn.Linear(2, 2))(minitorch.ones(2, 2))


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_with_a_second_simulated_gpu(device):
    if "cuda_sim" not in sys.modules or minitorch.cuda.device_count() > 1:
        pytest.skip("only the simulator can add a GPU")
    ended = run(sys.executable, "-m", "pytest", "-q", __file__, CUDA_SIM_DEVICES="2")
    assert "3 passed" in ended.stdout, ended.stdout
