"""An all-reduce made of nothing but send and recv, as chapter 14 of the guide builds it.

python -m minitorch.distributed.run --nproc-per-node 3 examples/ring_all_reduce.py
"""

import minitorch as torch
import minitorch.distributed as dist


def pass_along(outgoing, incoming):
    """Send one tensor to the next rank of the ring, and fill the other from the rank before."""
    rank, size = dist.get_rank(), dist.get_world_size()
    # A send may wait for its recv. If all sent first, all would wait; so every other rank receives first.
    if rank % 2 == 0:
        dist.send(outgoing, (rank + 1) % size)
        dist.recv(incoming, (rank - 1) % size)
    else:
        dist.recv(incoming, (rank - 1) % size)
        dist.send(outgoing, (rank + 1) % size)


def ring_all_reduce(tensor):
    """Replace a contiguous tensor by its sum over all ranks."""
    rank, size = dist.get_rank(), dist.get_world_size()
    chunks = tensor.view(-1).tensor_split(size)  # views, so writing to one writes to the tensor
    for step in range(size - 1):  # reduce-scatter: afterwards chunk rank + 1 is complete
        outgoing, growing = chunks[(rank - step) % size], chunks[(rank - step - 1) % size]
        incoming = torch.empty_like(growing)
        pass_along(outgoing, incoming)
        growing += incoming
    for step in range(size - 1):  # all-gather: the complete chunks go round
        pass_along(chunks[(rank + 1 - step) % size], chunks[(rank - step) % size])


if __name__ == "__main__":
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    for length in (1, 10, 100_003):  # fewer elements than ranks, a few, and too many for MPI to buffer
        values = torch.randint(100, (length,))
        expected = values.clone()
        ring_all_reduce(values)
        dist.all_reduce(expected)
        assert torch.equal(values, expected), f"the sum of {length} elements is wrong"
    dist.barrier()
    if dist.get_rank() == 0:
        print(f"The ring of {dist.get_world_size()} agrees with all_reduce.")
    dist.destroy_process_group()
