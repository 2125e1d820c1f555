"""Train the character GPT of char_gpt.py on several ranks, with DistributedDataParallel and with fully_shard.

    python examples/distributed_gpt.py --ranks 2
    mpiexec -n 4 python examples/distributed_gpt.py

Each step's batch is split among the ranks, so both ways give the model that one process would have trained.
They differ in what a rank holds: all the weights, gradients and optimizer state, or a slice of each.
"""

import argparse
import math
import os
import sys
import time
from pathlib import Path

import char_gpt
from char_gpt import CharGPT, positive

import minitorch as torch
import minitorch.distributed as dist
from minitorch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from minitorch.distributed.fsdp import fully_shard
from minitorch.nn.parallel import DistributedDataParallel
from minitorch.utils.data import DataLoader, DistributedSampler


def shard(model):
    for block in model.blocks:  # so that one block at a time is whole
        fully_shard(block)
    return fully_shard(model)  # the rest: embeddings and head


WAYS = {"ddp": DistributedDataParallel, "fully_shard": shard}


def say(text):
    if dist.get_rank() == 0:
        print(text, flush=True)


def batches(windows, args):
    """This rank's share of each batch, for ever."""
    sampler = DistributedSampler(windows, seed=args.seed)
    loader = DataLoader(windows, args.batch_size // dist.get_world_size(), sampler=sampler)
    while True:
        yield from loader
        sampler.set_epoch(sampler.epoch + 1)


def bytes_held(model, optimizer):
    """The memory of this rank's parameters, gradients and optimizer state."""
    tensors = [tensor for parameter in model.parameters() for tensor in (parameter, parameter.grad)]
    tensors += [tensor for state in optimizer.state.values() for tensor in state.values()]
    return sum(tensor.untyped_storage().nbytes() for tensor in tensors)


def train(model, corpus, args):
    """The loop of one process. Only the reported loss needs a collective of its own."""
    optimizer, schedule = char_gpt.make_optimizer(model, args.steps, args.lr)
    start = time.perf_counter()
    for step, (inputs, targets) in zip(range(1, args.steps + 1), batches(corpus.training, args)):
        optimizer.zero_grad()
        loss = char_gpt.next_character_loss(model, inputs.to(args.device), targets.to(args.device))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
        optimizer.step()
        schedule.step()
        if step % math.ceil(args.steps / 10) == 0:
            dist.all_reduce(loss := loss.detach(), dist.ReduceOp.AVG)
            say(f"  step {step} of {args.steps}: loss {loss.item():.3f}")
    seconds, megabytes = time.perf_counter() - start, bytes_held(model, optimizer) / 1e6
    say(f"  {seconds:.0f} s; rank 0 holds {megabytes:.2f} MB of weights, gradients and optimizer state")


def report(way, model, corpus, args):
    """What rank 0 does alone, with a plain model: save, validate and sample."""
    torch.save(model.state_dict(), args.out / f"{way}.pt")
    text = char_gpt.sample(model, corpus.alphabet, corpus.alphabet[0], args.length, args.device)
    (args.out / f"{way}.txt").write_text(text + "\n", encoding="utf-8")
    loss, baseline = char_gpt.evaluate(model, corpus.validation, args.device), char_gpt.bigram_loss(corpus)
    say(f"  validation loss {loss:.3f}, a bigram model's {baseline:.3f}")
    say(f"  saved {way}.pt and {way}.txt in {args.out}")


def run_rank(_, args):
    dist.init_process_group(args.backend)
    if args.batch_size % dist.get_world_size():
        raise ValueError(f"--batch-size must be a multiple of the number of ranks, {dist.get_world_size()}")
    if args.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    corpus = char_gpt.load_corpus_or_exit(args.text, args.context, args.encoding)

    def new_model():
        torch.manual_seed(args.seed)
        return CharGPT(len(corpus.alphabet), args.context, args.width, args.depth).to(args.device)

    for way in args.ways:
        say(f"Training with {way} on {dist.get_world_size()} ranks")
        model = WAYS[way](new_model())
        train(model, corpus, args)
        # Every rank must take part in this, and rank 0 gets the result.
        state = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=True))
        if dist.get_rank() == 0:
            model = new_model()
            model.load_state_dict(state)
            report(way, model, corpus, args)
    dist.destroy_process_group()


def parse_arguments():
    parser = argparse.ArgumentParser(
        description="Train a small GPT on several ranks.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("text", nargs="?", type=Path, help="a text file; if none, Python's language reference")
    add("--encoding", default="utf-8", help="of the text file")
    add("--ranks", type=positive, default=2, help="processes to start, unless a launcher has started them")
    add("--ways", nargs="+", choices=list(WAYS), default=list(WAYS), help="each trains a model")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="with cuda, the ranks share out the GPUs")
    add("--backend", choices=["gloo", "nccl"], default="gloo", help="gloo is served by MPI")
    add("--seed", type=int, default=0, help="of the weights, batches and sample")
    add("--quick", action="store_true", help="a tiny model and a few steps, to see that everything works")
    add("--out", type=Path, default="out/distributed_gpt", help="the folder for the weights and samples")
    add("--steps", type=positive, default=400, help="updates of the weights")
    add("--batch-size", type=positive, default=24, help="windows of text in a step, over all ranks")
    add("--lr", type=float, default=4e-3, help="the highest learning rate")
    add("--context", type=positive, default=64, help="characters in a window")
    add("--width", type=positive, default=128, help="features at each position, a multiple of 4")
    add("--depth", type=positive, default=3, help="transformer blocks")
    add("--length", type=positive, default=400, help="characters to sample")
    if parser.parse_args().quick:
        parser.set_defaults(steps=10, batch_size=12, context=16, width=32, depth=2, length=40, lr=1e-2)
    args = parser.parse_args()
    if args.width % 4:
        parser.error("--width must be a multiple of 4, the number of attention heads")
    if not 0 < args.lr < math.inf:
        parser.error("--lr must be a positive number")
    if not dist.is_available():
        sys.exit('This example needs MPI. Get it with: pip install ".[distributed]"')
    try:
        torch.empty(0, device=args.device)
        args.out.mkdir(parents=True, exist_ok=True)
    except (RuntimeError, OSError) as error:
        parser.error(str(error))
    return args


if __name__ == "__main__":
    args = parse_arguments()
    if os.environ.keys() & {"RANK", "PMI_RANK", "PMIX_RANK"}:  # a launcher has started this process
        run_rank(None, args)
    else:
        if args.batch_size % args.ranks:  # checked here too, so that a mistake gets one line and no traceback
            sys.exit(f"--batch-size must be a multiple of the number of ranks, {args.ranks}")
        char_gpt.load_corpus_or_exit(args.text, args.context, args.encoding)
        torch.multiprocessing.spawn(run_rank, (args,), args.ranks)
