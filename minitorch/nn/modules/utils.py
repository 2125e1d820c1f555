"""The helpers of `torch.nn.modules.utils`, which custom layers and training scripts import."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def _ntuple(length: int) -> Callable[[int | Iterable[int]], tuple[int, ...]]:
    """A function that repeats a single number `length` times, and makes a tuple of several."""
    return lambda given: tuple(given) if isinstance(given, Iterable) else (given,) * length


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Strip a wrapper's prefix, such as "module.", from the keys, in place."""
    for names in state_dict, getattr(state_dict, "_metadata", {}):
        for key in list(names):
            if f"{key}.".startswith(prefix):  # the metadata's keys are modules, without the last dot
                names[key[len(prefix) :]] = names.pop(key)
