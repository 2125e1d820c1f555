"""Checks that run on both libraries, whose results must agree on every rank."""

import copy

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler

DTYPES = "float64 float32 float16 bfloat16 int64 int32 int8 uint8 bool".split()


def error_of(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except Exception as error:
        return next(kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins")


def own(rank, *shape):
    """Small whole numbers, exact in every dtype, that differ from rank to rank."""
    return (torch.arange(torch.Size(shape).numel()).view(shape) * (rank + 1) + rank) % 4


def check_questions(rank, size):
    devices = [dist.get_default_backend_for_device(each) for each in ("cpu", torch.device("cuda"))]
    state = dist.is_available(), dist.is_initialized(), dist.get_backend()
    return dist.get_rank(), dist.get_world_size(), dist.group.WORLD.size(), state, devices


def check_all_reduce(rank, size):
    results = {}
    for name in DTYPES:
        for op in ("SUM", "PRODUCT", "MIN", "MAX"):
            tensor = results[name, op] = own(rank, 2, 3).to(getattr(torch, name))
            assert dist.all_reduce(tensor, getattr(dist.ReduceOp, op)) is None
    return results


def check_odd_tensors(rank, size):
    """0-d, empty, transposed, a slice of a larger one, and one that requires grad."""
    base, leaf = own(rank, 4, 3).double(), own(rank, 3).double().requires_grad_()
    tensors = [torch.tensor(rank + 0.5), torch.empty(0, 2), own(rank, 2, 3).t(), base[1:3], leaf]
    for tensor in tensors:
        dist.all_reduce(tensor)
    return tensors, base, leaf.grad_fn


def check_broadcast_and_reduce(rank, size):
    sent = [own(rank, 2, 3).to(getattr(torch, name)) for name in DTYPES]
    for tensor in sent:
        dist.broadcast(tensor, src=size - 1)
    total = own(rank, 5)
    dist.reduce(total, dst=1)
    return sent, total if rank == 1 else None


def check_gathers(rank, size):
    listed = [torch.zeros(2, 3, dtype=torch.int64) for _ in range(size)]
    dist.all_gather(listed, own(rank, 2, 3))
    joined = torch.zeros(2 * size, 3)
    dist.all_gather_into_tensor(joined, own(rank, 2, 3).double())
    part = torch.zeros(2, 3)
    dist.reduce_scatter_tensor(part, own(rank, 2 * size, 3).double())
    return listed, joined, part


def check_gather_and_scatter(rank, size):
    listed, objects = ([torch.zeros(2, 3) for _ in range(size)], [None] * size) if rank == 1 else (None, None)
    dist.gather(own(rank, 2, 3).double(), listed, dst=1)
    dist.gather_object({"rank": rank}, objects, dst=1)
    part = torch.zeros(2, 3)
    dist.scatter(part, listed and listed[::-1], src=1, async_op=True).wait()
    return listed, objects, part, error_of(dist.gather, part, None, rank)


def check_async(rank, size):
    """Several at once, too large to be sent in one go, and waited for in another order."""
    tensors = [own(rank + index, 50_000).double() for index in range(3)]
    listed = [torch.zeros(2) for _ in range(size)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors[:2]]
    works += [dist.broadcast(tensors[2], 0, async_op=True), dist.barrier(async_op=True)]
    works += [dist.all_gather(listed, own(rank, 2).double(), async_op=True)]
    return [(work.wait(), work.is_completed()) for work in reversed(works)], tensors, listed


def check_messages(rank, size):
    left, right = (rank - 1) % size, (rank + 1) % size
    first, second, third = torch.zeros(30_000), torch.zeros(2), torch.zeros(2)
    sending = [
        dist.isend(own(rank, 30_000).double(), right, tag=1),
        dist.isend(torch.ones(2) * rank, right, tag=2),
    ]
    senders = dist.recv(second, left, tag=2), dist.irecv(first, left, tag=1).wait()
    for work in sending:
        work.wait()
    if rank == 1:
        dist.send(torch.full((2,), 7.0), 0)
    return first, second, senders, dist.recv(third) if rank == 0 else None, third


def check_objects(rank, size):
    gathered, sent = [None] * size, [{"from": rank}, "x" * rank]
    dist.all_gather_object(gathered, {"text": "é" * 100 * rank})
    dist.broadcast_object_list(sent, src=1)
    return gathered, sent


def check_subgroup(rank, size):
    group, total, sent = dist.new_group([size - 1, size - 2]), own(rank, 3), own(rank, 3)
    dist.all_reduce(total, group=group)
    dist.broadcast(sent, size - 1, group)
    by_place, message = own(rank, 3), own(rank, 3)
    if rank >= size - 2:
        dist.broadcast(by_place, group=group, group_src=1)
        if rank == size - 1:
            dist.send(message, group=group, group_dst=0)
        else:
            dist.recv(message, group=group, group_src=1)
    return total, sent, by_place, message, dist.get_rank(group), dist.get_world_size(group)


def check_mistakes(rank, size):
    return [
        error_of(dist.init_process_group, "gloo"),
        error_of(dist.all_reduce, [1.0]),
        error_of(dist.all_gather, [torch.zeros(2)] * (size + 1), torch.zeros(2)),
        error_of(dist.all_gather, [torch.zeros(2).long()] * size, torch.zeros(2)),
        error_of(dist.all_gather_into_tensor, torch.zeros(2 * size + 1), torch.zeros(2)),
        error_of(dist.send, torch.zeros(2), rank),
        error_of(dist.broadcast, torch.zeros(2)),
        error_of(dist.new_group, [size]),
        error_of(DDP, nn.ReLU()),
        error_of(DDP, nn.LazyLinear(2)),
        error_of(DDP, nn.Linear(2, 2), device_ids=[0, 1]),
    ]


def check_sampler(rank, size):
    batches = []
    for drop_last in (False, True):
        sampler = DistributedSampler(range(11), seed=3, drop_last=drop_last)
        for epoch in range(2):
            sampler.set_epoch(epoch)
            batches += DataLoader(range(11), 2, sampler=sampler)
    return batches


def train(model, rank, steps=3, **arguments):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(3 + rank, 4), **arguments).square().mean().backward()
        optimizer.step()
    return model.state_dict(), [parameter.grad for parameter in model.parameters()]


def with_batch_norm(rank):
    torch.manual_seed(rank)  # so the ranks start apart
    model = nn.Sequential(nn.Linear(4, 5, bias=False), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, 3))
    model[1].running_mean += rank
    return model


def check_ddp_with_buffers(rank, size):
    return [
        train(DDP(with_batch_norm(rank), **options), rank)
        for options in ({}, {"bucket_cap_mb": 1e-5}, {"broadcast_buffers": False}, {"static_graph": True})
    ]


def check_ddp_evaluation(rank, size):
    """Only the first forward after training sends buffers, so the rest may run on one rank alone."""
    model = DDP(with_batch_norm(rank))
    train(model, rank, steps=1)
    with torch.no_grad():
        return [model.eval()(torch.ones(2, 4)) for _ in range(3 if rank == 0 else 1)]


def check_ddp_no_sync(rank, size):
    model = DDP(with_batch_norm(rank))
    with model.no_sync():
        for _ in range(2):
            model(torch.randn(4, 4)).square().sum().backward()
    local = [parameter.grad.clone() for parameter in model.parameters()]
    model(torch.randn(4, 4)).square().sum().backward()
    return local, [parameter.grad for parameter in model.parameters()], model.state_dict()


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.branches = nn.ModuleList(nn.Linear(4, 2) for _ in range(4))
        self.branches[0].bias.requires_grad_(False)

    def forward(self, x, branch):
        return self.branches[branch](x)


def check_ddp_unused_parameters(rank, size):
    """Each rank uses another branch, and none the last; then one is used only under `no_sync`."""
    torch.manual_seed(rank)
    model = DDP(Branches(), find_unused_parameters=True, bucket_cap_mb=1e-5)
    trained = copy.deepcopy(train(model, rank, branch=rank))
    model.zero_grad()
    with model.no_sync():
        model(torch.randn(2, 4), 3 if rank else 1).sum().backward()
    model(torch.randn(2, 4), 0).sum().backward()
    return trained, [parameter.grad for parameter in model.parameters()]


def check_ddp_refuses_unused_parameters(rank, size):
    return error_of(train, DDP(Branches()), rank, branch=0)


def check_ddp_copy(rank, size):
    model = copy.deepcopy(DDP(with_batch_norm(rank)))
    return train(model, rank), repr(model).splitlines()[:2]


def check_fully_shard(rank, size):
    """Slices, gradients, norm and checkpoint are those of torch's, for sizes that do not divide evenly."""
    from torch.distributed.checkpoint import state_dict as states
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import FSDPModule, fully_shard

    mesh = init_device_mesh("cpu", (size,))
    model = nn.Sequential(nn.Linear(4, 7), nn.Tanh(), nn.Linear(7, 4), nn.Tanh(), nn.Linear(4, 1))
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    torch.manual_seed(rank)
    optimizer, norms = torch.optim.AdamW(model.parameters(), lr=0.1), []
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(3, 4)).square().mean().backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        norms.append(norm.full_tensor() if hasattr(norm, "full_tensor") else norm)
        optimizer.step()
    whole = states.StateDictOptions(full_state_dict=True)
    saved = states.get_optimizer_state_dict(model, optimizer, options=whole)
    return (
        [(each.to_local(), each.grad.to_local(), each.grad.full_tensor()) for each in model.parameters()],
        {name: each.full_tensor() for name, each in model.state_dict().items()},
        states.get_model_state_dict(model, options=whole),
        (saved["state"], saved["param_groups"][0]["params"]),
        (norms, type(model).__name__, isinstance(model[0], FSDPModule)),
    )
