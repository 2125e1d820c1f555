"""Averaging a model's weights over training (`torch.optim.swa_utils`).

The average of the points that training visits often generalises better than the last of them. It may be
an equal average (SWA: Izmailov and others, 2018) or an exponential moving one (EMA).
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import minitorch
from minitorch import Tensor, nn
from minitorch.optim.lr_scheduler.base import LRScheduler, per_group
from minitorch.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

# Both take (the average so far, the new value, how many values are in the average).
Average: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]  # returns the new average
MultiAverage: TypeAlias = Callable[[list[Tensor], list[Tensor], Tensor], None]  # updates lists in place


def get_swa_avg_fn() -> Average:
    """An `avg_fn` that weighs all values equally."""
    return _equal_average


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` for the exponential moving average."""
    if not 0 <= decay <= 1:
        raise ValueError(f"Invalid decay value {decay} (it must be in [0, 1])")
    return lambda average, value, count: decay * average + (1 - decay) * value


def get_swa_multi_avg_fn() -> MultiAverage:
    """`get_swa_avg_fn`, in the form that `multi_avg_fn` takes."""
    return _on_lists(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    """`get_ema_avg_fn`, in the form that `multi_avg_fn` takes."""
    return _on_lists(get_ema_avg_fn(decay))


def _equal_average(average: Tensor, value: Tensor, count: Tensor) -> Tensor:
    return average + (value - average) / (count + 1)


def _on_lists(combine: Average) -> MultiAverage:
    def update(averages: list[Tensor], values: list[Tensor], count: Tensor) -> None:
        with minitorch.no_grad():
            for average, value in zip(averages, values):
                average.copy_(combine(average, value, count.to(average.device)))

    return update


class AveragedModel(nn.Module):
    """A copy of `model`, as `.module`, that holds the average of the weights given to `update_parameters`.

    Buffers are averaged too with `use_buffers`; otherwise they are copied.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: nn.Module,
        device: minitorch.device | str | int | None = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", minitorch.tensor(0, device=device))
        self.avg_fn = avg_fn
        self.multi_avg_fn = multi_avg_fn
        self.use_buffers = use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: nn.Module) -> None:
        """Take `model`'s present weights into the average."""
        pairs: list[tuple[Tensor, Tensor]] = list(zip(self.module.parameters(), model.parameters()))
        buffers = list(zip(self.module.buffers(), model.buffers()))
        averaged, copied = (pairs + buffers, []) if self.use_buffers else (pairs, buffers)
        if self.n_averaged == 0:
            averaged, copied = [], pairs + buffers

        for ours, theirs in copied:
            ours.detach().copy_(theirs.detach())
        if averaged:
            update = self.multi_avg_fn or _on_lists(self.avg_fn or _equal_average)
            values = [theirs.detach().to(ours.device) for ours, theirs in averaged]
            update([ours.detach() for ours, _ in averaged], values, self.n_averaged)
        self.n_averaged.add_(1)


def update_bn(
    loader: Iterable[Any], model: nn.Module, device: minitorch.device | str | int | None = None
) -> None:
    """Measure the batch norms' statistics afresh, in one pass over `loader`, to suit averaged weights."""
    norms = [layer for layer in model.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]
    if not norms:
        return
    momenta, was_training = [norm.momentum for norm in norms], model.training
    try:
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None  # an equal average over the batches
        model.train()
        with minitorch.no_grad():
            for batch in loader:
                inputs = batch[0] if isinstance(batch, list | tuple) else batch
                model(inputs if device is None else inputs.to(device))
    finally:
        for norm, momentum in zip(norms, momenta):
            norm.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Takes the rate to `swa_lr` in `anneal_epochs`, and holds it there while weights are averaged."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be a non-negative integer, not {anneal_epochs!r}")
        targets: list[float] = per_group(optimizer, "swa_lr", swa_lr)
        for group, target in zip(optimizer.param_groups, targets):
            group["swa_lr"] = target
        self._anneal_strategy = anneal_strategy
        self.anneal_epochs = anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _way_left(self, step: int) -> float:
        """How much of the way to `swa_lr` remains after `step` steps: from 1 down to 0."""
        progress = min(max(step, 0) / self.anneal_epochs, 1) if self.anneal_epochs else 1
        return 1 - progress if self._anneal_strategy == "linear" else (1 + math.cos(math.pi * progress)) / 2

    def get_lr(self) -> list[float]:
        before, now = self._way_left(self._step_count - 2), self._way_left(self._step_count - 1)
        kept = now / before if before else 0.0
        return [g["swa_lr"] + (g["lr"] - g["swa_lr"]) * kept for g in self.optimizer.param_groups]
