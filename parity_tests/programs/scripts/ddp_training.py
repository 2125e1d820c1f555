"""A DDP script as repositories have it: spawned ranks, tied weights, a checkpoint and metrics."""

import contextlib
import datetime
import os

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.data.distributed import DistributedSampler


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(7, 4), nn.Linear(4, 7, bias=False)
        self.body = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Tanh())
        self.norm = nn.BatchNorm1d(4)
        self.head.weight = self.embed.weight

    def forward(self, x):
        return {"logits": self.head(self.norm(checkpoint(self.body, self.embed(x), use_reentrant=False)))}


def log(*values):
    if not (dist.is_available() and dist.is_initialized()) or dist.get_rank() == 0:
        print(*values, flush=True)


def main(rank, world_size):
    address, patience = "file://" + os.path.abspath("rendezvous"), datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", init_method=address, rank=rank, world_size=world_size, timeout=patience)
    torch.manual_seed(rank)
    data = TensorDataset(torch.arange(15) % 7, torch.arange(15) * 3 % 7)
    sampler = DistributedSampler(data, num_replicas=world_size, rank=rank, shuffle=True)
    model = DDP(Net(), device_ids=None, gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01 * dist.get_world_size())
    for epoch in range(2):
        sampler.set_epoch(epoch)
        totals = torch.zeros(2, dtype=torch.float64)
        for step, (x, y) in enumerate(DataLoader(data, batch_size=4, sampler=sampler)):
            model.require_backward_grad_sync = step == 1  # as nanoGPT does, in place of no_sync()
            with model.no_sync() if epoch and not step else contextlib.nullcontext():
                loss = nn.functional.cross_entropy(model(x)["logits"], y)
                loss.backward()
            totals += torch.tensor([loss.item(), 1])
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        dist.all_reduce(totals, op=dist.ReduceOp.SUM)
        log(f"epoch {epoch}: {totals[0] / totals[1]:.4f} {norm:.4f}", model.module.norm.running_mean)
    if rank == 0:
        torch.save(model.state_dict(), "last.pt")
    dist.barrier()
    state, plain = torch.load("last.pt", map_location={"cuda:0": f"cuda:{rank}"}), Net()
    nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
    log(plain.load_state_dict(state), state["head.weight"].data_ptr() == state["embed.weight"].data_ptr())
    guesses = plain.eval()(x)["logits"].argmax(1)
    gathered = [torch.zeros_like(guesses) for _ in range(world_size)]
    dist.gather(guesses, gathered if rank == 0 else None, dst=0)
    reports = [None] * world_size
    dist.gather_object({"rank": rank}, reports if rank == 0 else None)
    share = torch.zeros(4, dtype=torch.long)
    dist.scatter(share, gathered[::-1] if rank == 0 else None, src=0)
    log(gathered, reports, share, dist.get_backend(), dist.group.WORLD.size())
    log(nn.SyncBatchNorm.convert_sync_batchnorm(plain).norm)
    dist.destroy_process_group()
    if torch.__name__ == "torch":  # a gloo thread that frees a tensor while Python shuts down aborts the rank
        os._exit(0)


if __name__ == "__main__":
    mp.spawn(main, args=(2,), nprocs=2, join=True)
