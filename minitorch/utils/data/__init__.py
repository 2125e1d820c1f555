"""Feeding a model (`torch.utils.data`).

A dataset gives one sample for an index, a sampler chooses the indices, a collate function stacks samples
into a batch, and a `DataLoader` runs the three together.
"""

from minitorch.utils.data._worker_info import get_worker_info
from minitorch.utils.data.collate import *
from minitorch.utils.data.dataloader import *
from minitorch.utils.data.dataset import *
from minitorch.utils.data.distributed import *
from minitorch.utils.data.sampler import *

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "random_split",
]
