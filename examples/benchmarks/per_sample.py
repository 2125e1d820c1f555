"""Per-sample gradients two ways: `vmap(grad(loss))`, and a Python loop with one backward for each sample.

    python examples/benchmarks/per_sample.py
    python examples/benchmarks/per_sample.py mlp --batch 512 --library torch

Both give every parameter's gradients stacked along a first dimension, and are checked to agree. They are
timed in alternating rounds, and only the ratio within one run means anything.
"""

import argparse
import importlib
import statistics
import sys
import time


def models(nn):
    """Each model, and the shape of one sample."""

    def mlp(inputs, hidden):
        layers = nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()
        return nn.Sequential(*layers, nn.Linear(hidden, 10)), (inputs,)

    def cnn():
        layers = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Conv2d(8, 16, 3), nn.ReLU(), nn.MaxPool2d(2)
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 10)), (1, 8, 8)

    return {"mlp": lambda: mlp(64, 64), "wide-mlp": lambda: mlp(784, 128), "cnn": cnn}


def two_ways(torch, model, inputs, targets):
    cross_entropy = torch.nn.functional.cross_entropy
    parameters = list(model.parameters())
    values = {name: parameter.detach() for name, parameter in model.named_parameters()}

    def loss(values, input, target):
        return cross_entropy(torch.func.functional_call(model, values, input[None]), target[None])

    def mapped():
        return list(torch.vmap(torch.func.grad(loss), in_dims=(None, 0, 0))(values, inputs, targets).values())

    def loop():
        samples = zip(inputs.split(1), targets.split(1))
        grads = [torch.autograd.grad(cross_entropy(model(x), y), parameters) for x, y in samples]
        return [torch.stack(each) for each in zip(*grads)]

    return mapped, loop


def milliseconds(function):
    start = time.perf_counter()
    function()[0].flatten()[0].item()  # reading a value waits for a GPU
    return 1000 * (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="model", help="mlp, wide-mlp or cnn; by default all")
    parser.add_argument("--library", choices=["minitorch", "torch"], default="minitorch")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    if min(args.batch, args.rounds) < 1:
        parser.error("--batch and --rounds must be at least 1")
    known = models(importlib.import_module(f"{args.library}.nn"))
    if unknown := set(args.names) - known.keys():
        parser.error(f"there is no model {min(unknown)!r}; choose from {', '.join(known)}")
    torch = sys.modules[args.library]

    print(f"{'model':10}{'parameters':>12}{'loop ms':>10}{'vmap ms':>10}{'ratio':>8}")
    for name in args.names or known:
        torch.manual_seed(0)
        model, shape = known[name]()
        inputs, targets = torch.randn(args.batch, *shape), torch.randint(10, (args.batch,))
        mapped, loop = two_ways(torch, model.to(args.device), inputs.to(args.device), targets.to(args.device))
        torch.testing.assert_close(mapped(), loop(), rtol=1e-3, atol=1e-5)
        rounds = [(milliseconds(loop), milliseconds(mapped)) for _ in range(args.rounds)]
        slow, fast = map(statistics.median, zip(*rounds))
        count = sum(parameter.numel() for parameter in model.parameters())
        print(f"{name:10}{count:12,}{slow:10.1f}{fast:10.1f}{slow / fast:8.1f}")


if __name__ == "__main__":
    main()
