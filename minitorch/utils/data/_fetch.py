"""Making one batch: the part of a loader's work that is the same with and without worker processes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from minitorch.utils.data.dataset import IterableDataset, get_samples


@dataclass
class Fetcher:
    """Reads samples from `dataset` and collates them; one at a time, unless `batched`."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    batched: bool
    drop_last: bool
    _stream: Iterator[Any] | None = None

    def start_epoch(self) -> None:
        if isinstance(self.dataset, IterableDataset):
            self._stream = iter(self.dataset)

    def fetch(self, indices: Any) -> Any:
        """The batch for `indices`. A stream heeds only their number, and raises StopIteration at its end."""
        if self._stream is None:
            return self.collate_fn(
                get_samples(self.dataset, indices) if self.batched else self.dataset[indices]
            )
        if not self.batched:
            return self.collate_fn(next(self._stream))

        samples = []
        try:
            for _ in indices:
                samples.append(next(self._stream))
        except StopIteration:
            self._stream = iter(())  # some iterators would start again if they were asked once more
            if self.drop_last or not samples:
                raise
        return self.collate_fn(samples)
