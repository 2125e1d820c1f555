"""Guards: the checks that say whether a trace still holds. Like those of PyTorch's Dynamo.

A guard fetches one object from another and compares a summary of it with what the trace saw:

    self.drop.p           is the float 0.1
    self.linear.weight    is a float32 Parameter of shape (4, 3)

The path is followed afresh in each call, so the tensors at its end may be new ones: they are the graph's
inputs. `snapshot.py` decides what to guard.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Guard(NamedTuple):
    """`fetch(found[parent], key)` must have the type `kind`, and `summarize` of it must be `expected`."""

    parent: int
    fetch: Callable[[Any, Any], Any]
    key: Any
    kind: type
    summarize: Callable[[Any], Any]
    expected: Any


class Guards:
    """All the guards of one trace. Guard number n finds object n + 1; object 0 holds the call's arguments."""

    def __init__(self) -> None:
        self.guards: list[Guard] = []
        self.paths = ["the number of arguments"]  # of each object, for messages
        self.distinct: list[int] = []  # the objects whose identity counts, where they are first found...
        self.repeats: list[tuple[int, int]] = []  # ...and (again, first) where they are found again
        self.kept: list[object] = []  # those summarized by their `id`, which no other object must get

    def follow(self, call: object) -> list[Any]:
        """The objects that the guards find, as far as the first that fails."""
        found = [call]
        for parent, fetch, key, kind, summarize, expected in self.guards:
            value = fetch(found[parent], key)
            if type(value) is not kind or summarize(value) != expected:
                break
            found.append(value)
        return found

    def failure(self, found: list[Any]) -> str | None:
        """Given what `follow` found, the name of what has changed, or None if the trace holds."""
        if len(found) < len(self.paths):
            return self.paths[len(found)]
        for again, first in self.repeats:
            if found[again] is not found[first]:
                return f"whether {self.paths[again]} is {self.paths[first]}"
        if len({id(found[index]) for index in self.distinct}) < len(self.distinct):
            return "which of the objects that it uses are one and the same"
        return None
