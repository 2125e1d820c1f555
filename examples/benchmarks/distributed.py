"""What several ranks gain on the character GPT: throughput with DDP, and memory with fully_shard.

Throughput: each rank has one thread and a batch of its own. Rounds in which rank 0 trains the plain model
while the other sleeps alternate with rounds of DDP on both, so a busy machine slows both alike.
Memory: what a rank holds in parameters, gradients and AdamW's state after a step, on the fullest rank.
"""

import argparse
import os
import statistics
import sys
import time
from pathlib import Path

import minitorch as torch
import minitorch.distributed as dist

sys.path.append(str(Path(__file__).parents[1]))
import char_gpt
from distributed_gpt import WAYS, bytes_held, say

ALPHABET, CONTEXT = 101, 64  # an odd number of rows, so that the slices are unequal


def trainer(wrap, args):
    """A model, its optimizer, and a function that makes one update."""
    torch.manual_seed(0)
    model = wrap(char_gpt.CharGPT(ALPHABET, CONTEXT, args.width))
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randint(ALPHABET, (2, args.batch_size, CONTEXT)).unbind()
    return model, optimizer, lambda: char_gpt.train_step(model, optimizer, [batch], "cpu")


def seconds_per_step(step, count, take_part=True):
    dist.barrier()
    start = time.perf_counter()
    for _ in range(count if take_part else 0):
        step()
    return (time.perf_counter() - start) / count


def throughput(rank, args):
    dist.init_process_group("gloo")
    size = dist.get_world_size()
    *_, alone = trainer(lambda model: model, args)
    steps = {way: trainer(wrap, args)[-1] for way, wrap in WAYS.items()}
    steps["unconnected models"] = lambda: (alone(), dist.barrier())  # the most that this machine allows
    rounds = [
        {"alone": seconds_per_step(alone, args.steps, take_part=rank == 0)}
        | {way: seconds_per_step(step, args.steps) for way, step in steps.items()}
        for _ in range(args.rounds + 1)
    ][1:]  # the first warms up
    say(f"One rank: {1000 * statistics.median(each['alone'] for each in rounds):.0f} ms a step")
    for way in steps:
        ratios = [size * each["alone"] / each[way] for each in rounds]
        say(
            f"Throughput of {way} on {size} ranks over one: {statistics.median(ratios):.2f} "
            f"({min(ratios):.2f} to {max(ratios):.2f} in {args.rounds} rounds)"
        )


def memory(rank, args):
    dist.init_process_group("gloo")
    held = {}
    for way, wrap in WAYS.items():
        model, optimizer, step = trainer(wrap, args)
        step()
        held[way] = torch.tensor(bytes_held(model, optimizer))
        dist.all_reduce(held[way], dist.ReduceOp.MAX)
    sharded, whole = (held[way].item() / 1e6 for way in ("fully_shard", "ddp"))
    say(
        f"Memory of fully_shard on {dist.get_world_size()} ranks over DDP's: "
        f"{sharded / whole:.1%} ({sharded:.2f} of {whole:.2f} MB)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["throughput", "memory"])
    parser.add_argument("--quick", action="store_true", help="a tiny model, whose times mean little")
    for name, default in {"width": 128, "batch-size": 32, "rounds": 9, "steps": 2}.items():
        parser.add_argument(f"--{name}", type=char_gpt.positive, default=default)
    if parser.parse_args().quick:
        parser.set_defaults(width=32, batch_size=1, rounds=1, steps=1)
    args = parser.parse_args()
    if not dist.is_available():
        sys.exit('This benchmark needs MPI. Get it with: pip install ".[distributed]"')
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")  # for the ranks
    for measure, ranks in ((throughput, 2), (memory, 4)):
        if args.only in (None, measure.__name__):
            torch.multiprocessing.spawn(measure, (args,), ranks)
