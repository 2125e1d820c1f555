"""Samplers (`torch.utils.data.sampler`): iterables of the indices to visit in one epoch.

The random ones draw the same numbers as torch's, at the same moments, so a seed gives torch's order.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import minitorch
from minitorch import Tensor

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

T_co = TypeVar("T_co", covariant=True)

DRAWS_AT_ONCE = 32  # torch's choice, which shows when a shared generator is used between two batches


class Sampler(Generic[T_co]):
    """Subclasses define `__iter__`, and `__len__` if the loader is to have a length."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """0, 1, 2, ..."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """A new shuffle in each epoch or, with `replacement`, independent draws."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: minitorch.Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement must be a boolean, not {replacement!r}")
        _check_count("num_samples", self.num_samples, hint="; is the dataset empty?")

    @property
    def num_samples(self) -> int:
        """How many indices an epoch has: by default, as many as the dataset has now."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size, wanted = len(self.data_source), self.num_samples
        generator = self.generator or minitorch.Generator().manual_seed(draw_seed(None))
        if self.replacement:
            for done in range(0, wanted, DRAWS_AT_ONCE):
                count = min(DRAWS_AT_ONCE, wanted - done)
                yield from minitorch.randint(size, (count,), generator=generator).tolist()
        else:
            for done in range(
                0, wanted + 1, size
            ):  # + 1: torch ends on a shuffle even if it needs none of it
                yield from minitorch.randperm(size, generator=generator)[: wanted - done].tolist()

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given `indices`, shuffled."""

    def __init__(self, indices: Sequence[int], generator: minitorch.Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        order = minitorch.randperm(len(self), generator=self.generator)
        yield from (self.indices[position] for position in order.tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Draws index i with a probability in proportion to `weights[i]`: a remedy for unbalanced classes."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: minitorch.Generator | None = None,
    ) -> None:
        _check_count("num_samples", num_samples)
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement must be a boolean, not {replacement!r}")
        self.weights = minitorch.as_tensor(weights, dtype=minitorch.float64)
        if self.weights.ndim != 1:
            raise ValueError(
                f"weights must be 1d, one for each sample, not of shape {tuple(self.weights.shape)}"
            )
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        drawn = minitorch.multinomial(self.weights, len(self), self.replacement, generator=self.generator)
        yield from drawn.tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Groups the indices of `sampler` into lists. `drop_last` leaves out a last one that is too short."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        _check_count("batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last must be a boolean, not {drop_last!r}")
        self.sampler: Any = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)


def count_batches(samples: int, batch_size: int, drop_last: bool) -> int:
    full, left_over = divmod(samples, batch_size)
    return full + 1 if left_over and not drop_last else full


def draw_seed(generator: minitorch.Generator | None) -> int:
    """63 random bits, from `generator` or else from the global one."""
    return int(minitorch.empty((), dtype=minitorch.int64, device="cpu").random_(generator=generator))


def _check_count(name: str, value: object, hint: str = "") -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} should be a positive integer, but got {name}={value!r}{hint}")
