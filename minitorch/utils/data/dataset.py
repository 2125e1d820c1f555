"""Datasets (`torch.utils.data.dataset`), and ways to split and join them.

A map-style dataset is anything with `__getitem__` and `__len__`, even a list. A streaming one subclasses
`IterableDataset` and has `__iter__`.
"""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import minitorch
from minitorch import Tensor

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

T_co = TypeVar("T_co", covariant=True)


class Dataset(Generic[T_co]):
    """Subclasses define `__getitem__` and usually `__len__`.

    One that can read many samples at once may add `__getitems__(indices)`, which the loader then prefers.
    """

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Dataset[T_co]) -> Dataset[T_co]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples: subclasses define `__iter__`.

    Every worker of a loader reads its own copy, so `__iter__` should pick a share with `get_worker_info()`.
    """

    def __add__(self, other: Dataset[T_co]) -> Dataset[T_co]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample i is the tuple of row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        for each in tensors:
            if not callable(getattr(each, "size", None)):
                raise TypeError(
                    f"TensorDataset takes tensors, not {type(each).__name__}. "
                    "Convert each with tensor() or from_numpy(), and pass them one by one."
                )
        sizes = [tensor.size(0) for tensor in tensors]
        if len(set(sizes)) > 1:
            raise AssertionError(
                f"Size mismatch between tensors: each needs a row per sample, but they have {sizes}"
            )
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class StackDataset(Dataset[Any]):
    """Datasets side by side: sample i is a tuple of theirs or, if they are given by keyword, a dict."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("pass one or more datasets, either all by position or all by keyword")
        sizes = [len(dataset) for dataset in args or kwargs.values()]
        if len(set(sizes)) > 1:
            raise ValueError(f"Size mismatch between datasets: their lengths are {sizes}")
        self.datasets = args or kwargs
        self._length = sizes[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: dataset[index] for name, dataset in self.datasets.items()}
        return tuple(dataset[index] for dataset in self.datasets)

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[T_co]):
    """Map-style datasets end to end."""

    def __init__(self, datasets: Iterable[Dataset[T_co]]) -> None:
        self.datasets: list[Any] = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset got an empty list of datasets")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError("ConcatDataset cannot index an IterableDataset; use ChainDataset")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> T_co:
        if not -len(self) <= idx < len(self):
            kind = ValueError if idx < 0 else IndexError
            raise kind(f"index {idx} is out of range for a dataset of length {len(self)}")
        position = idx % len(self)
        part = bisect.bisect_right(self.cumulative_sizes, position)
        sample: T_co = self.datasets[part][position - (self.cumulative_sizes[part - 1] if part else 0)]
        return sample

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """Streams one after another."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = datasets

    def _streams(self) -> Iterator[Any]:
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                raise AssertionError("ChainDataset takes only IterableDatasets; use ConcatDataset for others")
            yield dataset

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self._streams())

    def __len__(self) -> int:
        return sum(map(len, self._streams()))


class Subset(Dataset[T_co]):
    """The samples of `dataset` at `indices`. Nothing is copied."""

    def __init__(self, dataset: Dataset[T_co], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: Any) -> T_co:
        return self.dataset[[self.indices[i] for i in idx] if isinstance(idx, list) else self.indices[idx]]

    def __getitems__(self, indices: list[int]) -> Any:
        if type(self).__getitem__ is not Subset.__getitem__:  # a subclass's own must not be bypassed
            return [self[i] for i in indices]
        return get_samples(self.dataset, [self.indices[i] for i in indices])

    def __len__(self) -> int:
        return len(self.indices)


def get_samples(dataset: Any, indices: Iterable[Any]) -> Any:
    """The samples at `indices`, read in one call if the dataset can do that."""
    read_many = getattr(dataset, "__getitems__", None)
    return read_many(indices) if read_many else [dataset[index] for index in indices]


def random_split(
    dataset: Any, lengths: Sequence[float], generator: minitorch.Generator | None = None
) -> list[Subset[Any]]:
    """Deal `dataset` at random into subsets. `lengths` are their sizes, or fractions that add up to 1."""
    total = len(dataset)
    sizes: Sequence[Any] = lengths
    if math.isclose(sum(lengths), 1) and sum(lengths) <= 1:
        sizes = _sizes_from_fractions(lengths, total)
    if sum(sizes) != total or min(sizes, default=0) < 0:
        raise ValueError(
            f"Sum of input lengths does not equal the dataset's length: {list(lengths)} must be sizes "
            f"that add up to {total}, or fractions that add up to 1"
        )
    order = minitorch.randperm(total, generator=generator).tolist()
    return [Subset(dataset, order[end - size : end]) for size, end in zip(sizes, itertools.accumulate(sizes))]


def _sizes_from_fractions(fractions: Sequence[float], total: int) -> list[int]:
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError(f"each fraction must be between 0 and 1, but they are {list(fractions)}")
    sizes = [math.floor(total * fraction) for fraction in fractions]
    for i in range(total - sum(sizes)):  # the first subsets take what rounding left over
        sizes[i % len(sizes)] += 1
    if 0 in sizes:
        warnings.warn(f"the split at index {sizes.index(0)} is an empty dataset", stacklevel=3)
    return sizes
