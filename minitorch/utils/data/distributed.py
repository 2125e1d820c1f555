"""Sharing a dataset among the processes of a distributed run (`torch.utils.data.distributed`).

The processes never talk about it: all make the same shuffle from the same seed, and each takes its turn
as the indices are dealt out like cards.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, TypeVar

import minitorch
from minitorch.utils.data.sampler import Sampler, count_batches

__all__ = ["DistributedSampler"]

T_co = TypeVar("T_co", covariant=True)


class DistributedSampler(Sampler[T_co]):
    """The share of process `rank` among `num_replicas`; both default to those of the process group.

    All shares have one length: a few samples are repeated or, with `drop_last`, left out.
    Call `set_epoch` before each epoch, or all epochs have the same order.
    """

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        num_replicas = minitorch.distributed.get_world_size() if num_replicas is None else num_replicas
        rank = minitorch.distributed.get_rank() if rank is None else rank
        if not 0 <= rank < num_replicas:
            raise ValueError(
                f"Invalid rank {rank}: {num_replicas} processes have ranks 0 to {num_replicas - 1}"
            )
        self.dataset = dataset
        self.num_replicas = num_replicas
        self.rank = rank
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.epoch = 0
        self.num_samples = count_batches(len(dataset), num_replicas, drop_last)
        self.total_size = self.num_samples * num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose which shuffle the next iteration makes."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[T_co]:
        order: Any = range(len(self.dataset))
        if self.shuffle:
            generator = minitorch.Generator().manual_seed(self.seed + self.epoch)
            order = minitorch.randperm(len(order), generator=generator).tolist()
        return itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples
