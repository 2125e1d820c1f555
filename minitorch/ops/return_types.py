"""The named pairs that `max`, `sort` and the like return: `torch.return_types`."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from minitorch.core.state import settings

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

__all__ = ["max", "median", "min", "sort", "topk"]


class Selection(NamedTuple):
    """Some elements of a tensor, and where they were."""

    values: Tensor
    indices: Tensor

    def __repr__(self) -> str:
        kind = f"{settings.package_name}.return_types.{type(self).__name__}"
        return f"{kind}(\nvalues={self.values!r},\nindices={self.indices!r})"


class max(Selection):
    """What `max(dim)` returns."""


class min(Selection):
    """What `min(dim)` returns."""


class median(Selection):
    """What `median(dim)` returns."""


class sort(Selection):
    """What `sort` returns."""


class topk(Selection):
    """What `topk` returns."""
