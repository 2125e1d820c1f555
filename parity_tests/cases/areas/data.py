"""Datasets, collation and loaders."""

import collections

import numpy as np

from parity_tests.cases.casekit import attempt, grid

Pair = collections.namedtuple("Pair", "x y")


class Squares:
    def __init__(self, size, broken=None):
        self.size, self.broken = size, broken

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        if i == self.broken:
            raise ZeroDivisionError("bad sample")
        return i, np.full(2, i * i, dtype=np.float32)


def collate_python_scalars_and_strings(torch):
    return list(torch.utils.data.DataLoader([(1, 0.5, True, "a"), (2, 1.5, False, "b")], batch_size=2))


def collate_dicts_and_namedtuples(torch):
    batch = torch.utils.data.default_collate(
        [{"p": Pair(i, torch.ones(2) * i), "id": str(i)} for i in range(2)]
    )
    return batch, type(batch["p"]).__name__


def collate_refuses_ragged_samples(torch):
    batches = [torch.ones(2), torch.ones(3)], [[1], [1, 2]], [None, None]
    return [attempt(torch.utils.data.default_collate, b) for b in batches]


def drop_last_and_len(torch):
    loaders = [torch.utils.data.DataLoader(range(n), 3, drop_last=d) for n in (7, 2) for d in (False, True)]
    return [(len(loader), list(loader)) for loader in loaders]


def workers_keep_the_order(torch):
    loader = torch.utils.data.DataLoader(Squares(7), batch_size=2, num_workers=2)
    return list(loader), list(loader)


def worker_exception_keeps_its_type_and_place(torch):
    batches = iter(torch.utils.data.DataLoader(Squares(6, broken=2), batch_size=2, num_workers=1))
    return next(batches), attempt(next, batches), next(batches)


def conflicting_loader_options(torch):
    options = {"shuffle": True, "sampler": [0]}, {"batch_size": 0}, {"batch_sampler": [[0]], "batch_size": 2}
    return [attempt(torch.utils.data.DataLoader, [1, 2], **o) for o in options]


def dataset_combinators(torch):
    data = torch.utils.data
    pairs = data.TensorDataset(grid(torch, 3, 2), torch.arange(3))
    both = pairs + data.Subset(pairs, [2, 0])
    return len(both), both[-1], pairs[1:], attempt(data.TensorDataset, torch.ones(2), torch.ones(3))
