"""Collectives with one rank at their centre: it gathers a part from each, or scatters one to each.

They serve for metrics and bookkeeping, so they take the simple way and send every part to every rank.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import minitorch
from minitorch import Tensor
from minitorch.distributed import collectives
from minitorch.distributed.collectives import Group, _members_only
from minitorch.distributed.groups import resolve
from minitorch.distributed.work import Work

__all__ = ["gather", "gather_object", "scatter"]


def _check_parts(name: str, parts: Sequence[Any] | None, root: int, group: Group) -> None:
    group = resolve(group)
    is_root = group.place_of(root) == group.rank()
    if len(parts or ()) != group.size() * is_root:
        raise ValueError(f"{name} must be specified on rank {root} alone, with {group.size()} places")


@_members_only
def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int = 0,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """Like `all_gather`, but only rank `dst` has a list to fill."""
    _check_parts("gather_list", gather_list, dst, group)
    parts = gather_list or [minitorch.empty_like(tensor) for _ in resolve(group).ranks]
    return collectives.all_gather(parts, tensor, group, async_op)


@_members_only
def gather_object(
    obj: Any, object_gather_list: list[Any] | None = None, dst: int = 0, group: Group = None
) -> None:
    """Like `all_gather_object`, but only rank `dst` has a list to fill."""
    _check_parts("object_gather_list", object_gather_list, dst, group)
    collectives.all_gather_object(object_gather_list or [None] * resolve(group).size(), obj, group)


@_members_only
def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int = 0,
    group: Group = None,
    async_op: bool = False,
) -> Work | None:
    """Fill the tensor of rank i with the i-th tensor of the list that rank `src` has."""
    _check_parts("scatter_list", scatter_list, src, group)
    parts = scatter_list or [minitorch.zeros_like(tensor)] * resolve(group).size()  # which add nothing
    return collectives.reduce_scatter_tensor(tensor, minitorch.stack(parts), group=group, async_op=async_op)
