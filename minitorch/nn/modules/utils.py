"""Settings with one number per axis, as in `torch.nn.modules.utils`, from which custom layers import."""

from __future__ import annotations

from collections.abc import Callable, Iterable


def _ntuple(length: int) -> Callable[[int | Iterable[int]], tuple[int, ...]]:
    """A function that repeats a single number `length` times, and makes a tuple of several."""
    return lambda given: tuple(given) if isinstance(given, Iterable) else (given,) * length


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))
