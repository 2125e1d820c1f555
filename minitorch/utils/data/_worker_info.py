"""How a dataset learns which worker is running it (`torch.utils.data.get_worker_info`)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class WorkerInfo:
    """A worker's number, how many there are, its seed, and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


current: WorkerInfo | None = None  # each worker process sets this as it starts


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker process, that worker's `WorkerInfo`. Anywhere else, None."""
    return current
