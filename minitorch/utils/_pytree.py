"""Nested tuples, lists and dicts, seen as a flat list of leaves and a shape. PyTorch's `utils._pytree`.

A transform such as `vmap` works on a list of tensors, while a function may take and return any nesting:

    tree_flatten({"w": w, "rest": (b, None)})  ->  [w, b, None], {'w': *, 'rest': (*, *)}

Named tuples count as containers too. Anything else is a leaf, including None and `Size`.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

__all__ = [
    "TreeSpec",
    "broadcast_prefix",
    "tree_flatten",
    "tree_leaves",
    "tree_map",
    "tree_map_only",
    "tree_unflatten",
]

PyTree: TypeAlias = Any


@dataclass(frozen=True, slots=True, repr=False)
class TreeSpec:
    """The shape of a tree, without its leaves. Specs can be compared and hashed."""

    type: Any = None  # of the container, or None for a leaf
    keys: tuple[Hashable, ...] = ()
    children: tuple[TreeSpec, ...] = ()
    num_leaves: int = 1

    def is_leaf(self) -> bool:
        """Whether the whole tree is one leaf."""
        return self.type is None

    def __repr__(self) -> str:
        return repr(tree_unflatten([_Star()] * self.num_leaves, self))


class _Star:
    def __repr__(self) -> str:
        return "*"


_LEAF = TreeSpec()


def _is_mapping(tree: PyTree) -> bool:
    return type(tree) in (dict, OrderedDict)


def _is_sequence(tree: PyTree) -> bool:
    return type(tree) in (tuple, list) or (isinstance(tree, tuple) and hasattr(tree, "_fields"))


def tree_flatten(tree: PyTree) -> tuple[list[Any], TreeSpec]:
    """The leaves from left to right, and the spec with which `tree_unflatten` puts them back."""
    leaves: list[Any] = []
    return leaves, _collect(tree, leaves)


def _collect(tree: PyTree, leaves: list[Any]) -> TreeSpec:
    if _is_mapping(tree):
        keys, items = tuple(tree), tree.values()
    elif _is_sequence(tree):
        keys, items = (), tree
    else:
        leaves.append(tree)
        return _LEAF
    before = len(leaves)
    children = tuple([_collect(item, leaves) for item in items])
    return TreeSpec(type(tree), keys, children, len(leaves) - before)


def tree_unflatten(leaves: Iterable[Any], spec: TreeSpec) -> PyTree:
    """A tree of this shape with these leaves."""
    leaves = list(leaves)
    if len(leaves) != spec.num_leaves:
        raise ValueError(f"got {len(leaves)} leaves for the tree {spec}, which holds {spec.num_leaves}")
    return _build(iter(leaves), spec)


def _build(leaves: Iterator[Any], spec: TreeSpec) -> PyTree:
    if spec.type is None:
        return next(leaves)
    items = [_build(leaves, child) for child in spec.children]
    if spec.type in (dict, OrderedDict):
        return spec.type(zip(spec.keys, items))
    return spec.type(items) if spec.type in (tuple, list) else spec.type(*items)


def tree_leaves(tree: PyTree) -> list[Any]:
    """The leaves from left to right."""
    return tree_flatten(tree)[0]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree) -> PyTree:
    """The tree with `func(leaf)` for each leaf. Further trees of the same shape give further arguments."""
    leaves, spec = tree_flatten(tree)
    columns = [leaves]
    for rest in rests:
        others, other_spec = tree_flatten(rest)
        if other_spec != spec:
            raise ValueError(f"tree_map needs trees of one structure, but got {spec} and {other_spec}")
        columns.append(others)
    return tree_unflatten([func(*row) for row in zip(*columns)], spec)


def tree_map_only(kind: type, func: Callable[[Any], Any], tree: PyTree) -> PyTree:
    """The same nest, with `func` applied to those of its leaves that are of this type."""
    return tree_map(lambda leaf: func(leaf) if isinstance(leaf, kind) else leaf, tree)


def broadcast_prefix(prefix: PyTree, spec: TreeSpec) -> list[Any] | None:
    """A value for each leaf of `spec`, from a tree whose leaves may each stand for a whole branch.

    For the spec `(*, [*, *])`, the prefix `(0, None)` gives `[0, None, None]`. None if it does not fit.
    """
    if not (_is_mapping(prefix) or _is_sequence(prefix)):
        return [prefix] * spec.num_leaves
    if type(prefix) is not spec.type or len(prefix) != len(spec.children):
        return None
    if _is_mapping(prefix):
        if set(prefix) != set(spec.keys):
            return None
        prefix = [prefix[key] for key in spec.keys]
    values: list[Any] = []
    for branch, child in zip(prefix, spec.children):
        found = broadcast_prefix(branch, child)
        if found is None:
            return None
        values += found
    return values
