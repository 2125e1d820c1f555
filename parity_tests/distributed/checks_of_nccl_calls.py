"""The NCCL engine against a stand-in that has the signatures of CuPy's NCCL module, and works through MPI.

This shows that the engine passes the right addresses, counts and names. It shows nothing about NCCL itself.
"""

from types import SimpleNamespace
from unittest import mock

import checks_like_one_process as alike
import cupy
import numpy as np
from mpi4py import MPI

import minitorch as torch
import minitorch.distributed as dist


def at(address, count, dtype):
    memory = cupy.cuda.UnownedMemory(address, count * np.dtype(dtype).itemsize, None, 0)
    return cupy.ndarray(count, dtype, cupy.cuda.MemoryPointer(memory, 0))


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        self.comm = MPI.COMM_WORLD
        assert (ndev, commId, rank) == (self.comm.size, b"made on rank 0", self.comm.rank)

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        at(recvbuf, count, datatype).set(op(self.comm.allgather(at(sendbuf, count, datatype).get()), 0))

    def reduceScatter(self, sendbuf, recvbuf, recvcount, datatype, op, stream):
        total = op(self.comm.allgather(at(sendbuf, recvcount * self.comm.size, datatype).get()), 0)
        at(recvbuf, recvcount, datatype).set(np.split(total, self.comm.size)[self.comm.rank])

    def allGather(self, sendbuf, recvbuf, count, datatype, stream):
        whole = np.concatenate(self.comm.allgather(at(sendbuf, count, datatype).get()))
        at(recvbuf, len(whole), datatype).set(whole)

    def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
        at(recvbuff, count, datatype).set(self.comm.bcast(at(sendbuff, count, datatype).get(), root))

    def send(self, sendbuf, count, datatype, peer, stream):
        self.comm.send(at(sendbuf, count, datatype).get(), peer)

    def recv(self, recvbuf, count, datatype, peer, stream):
        at(recvbuf, count, datatype).set(self.comm.recv(source=peer))


STAND_IN = SimpleNamespace(
    NcclCommunicator=NcclCommunicator,
    get_unique_id=lambda: f"made on rank {MPI.COMM_WORLD.rank}".encode(),
    NCCL_SUM=np.sum,
    NCCL_UINT8=np.uint8,
    NCCL_FLOAT64=np.float64,
)


def check_nccl_calls(rank, size):
    with (
        mock.patch.object(dist.groups, "nccl", lambda: STAND_IN),
        mock.patch.object(dist.engines, "nccl", lambda: STAND_IN),
    ):
        dist.destroy_process_group()
        dist.init_process_group("nccl")
        alike.check_ddp(rank, size)
        alike.check_sharded(rank, size)
        message = torch.full((3,), rank + 1.0)
        dist.send(message, 1) if rank == 0 else dist.recv(message, 0)
        assert message.tolist() == [1, 1, 1]
        with alike.raises(RuntimeError, "No backend type associated with device type cpu"):
            dist.all_reduce(message.cpu())
