"""Seeding the GPUs' generators, like `torch.cuda.random`. With no GPU, seeding does nothing."""

from __future__ import annotations

import secrets
from collections.abc import Iterable

from minitorch import Tensor
from minitorch.core.devices import DeviceLike
from minitorch.cuda.devices import device_count, is_available, is_initialized, resolve_gpu
from minitorch.ops.generator import Generator, generator_for, seed_other_devices

__all__ = [
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]


def _default_generators() -> tuple[Generator, ...]:
    count = device_count() if is_initialized() else 0
    return tuple(generator_for(resolve_gpu(index)) for index in range(count))


def manual_seed(seed: int) -> None:
    """Seed the current GPU's stream."""
    if is_available():
        generator_for(resolve_gpu(None)).manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seed every GPU's stream."""
    seed_other_devices(seed)


def seed() -> None:
    """Seed the current GPU's stream with a number that the operating system picks."""
    manual_seed(secrets.randbits(64))


def seed_all() -> None:
    """Seed every GPU's stream with a number that the operating system picks."""
    manual_seed_all(secrets.randbits(64))


def initial_seed() -> int:
    """The seed of the current GPU's stream."""
    return generator_for(resolve_gpu(None)).initial_seed()


def get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    """The place of a GPU's stream."""
    return generator_for(resolve_gpu(device)).get_state()


def set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    """Move a GPU's stream to a place that `get_rng_state` gave."""
    generator_for(resolve_gpu(device)).set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """The place of every GPU's stream."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Move every GPU's stream to the places that `get_rng_state_all` gave."""
    for index, new_state in enumerate(new_states):
        set_rng_state(new_state, index)
