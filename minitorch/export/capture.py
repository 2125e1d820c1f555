"""From a model to a program that holds for a range of sizes: trace on a grid, fit, and check elsewhere."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import minitorch
from minitorch import Tensor
from minitorch.export.arguments import Call, FreeAxes
from minitorch.export.module import Bundle, ProgramModule
from minitorch.export.program import Program
from minitorch.export.recording import Trace, owner_of, record
from minitorch.export.sizes import Dim, Irregular, Sizes, fit, substituted
from minitorch.utils._pytree import tree_leaves

FARTHEST, AFFORDABLE_CELLS = 1025, 1 << 24  # for the check at a large size


class Capture:
    """A model, and its trace for the example arguments."""

    def __init__(self, model: Callable[..., Any], call: Call, lenient: bool = False) -> None:
        self.model, self.call, self.lenient = model, call, lenient
        self.example = record(model, call, lenient)

    def fixed(self, advice: str) -> Bundle:
        """The program for the example's shapes only. It gives the advice to whoever tries others."""
        return self._bundle(self.example.encoded, [], advice)

    def flexible(self, free: FreeAxes, advice: str) -> Bundle:
        """The program in which these sizes are free. Raises Irregular if there is none."""
        dims = {dim.name: dim for axes in free.values() for dim in axes.values()}
        if not dims:
            return self.fixed(advice)
        example = self._example_sizes(free, dims)
        grid = {name: _neighbours(dims[name], size) for name, size in example.items()}
        points = [dict(zip(grid, point)) for point in itertools.product(*grid.values())]
        traces = [self.example if each == example else self._trace(free, each) for each in points]
        encoded = fit([each.encoded for each in traces], grid)

        tried = {name: self._check_beyond(free, encoded, points[-1], dims[name], grid[name]) for name in dims}
        encoded = encoded | {"tried": tried}

        for name, dim in dims.items():  # layouts, and so ops, differ at size 1; the answer must not
            bundle = self._bundle(encoded, dims.values(), advice)
            if dim.allows(1) and not self.agrees(bundle, self._resized(free, example | {name: 1})):
                if example[name] == 1:
                    raise Irregular(f"the model does something else when {name} is 1 than when it is more")
                dims[name] = replace(dim, min=2)
        return self._bundle(encoded, dims.values(), advice)

    def _example_sizes(self, free: FreeAxes, dims: Mapping[str, Dim]) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for input, tensor in self.call.tensors().items():
            for axis, dim in free.get(input, {}).items():
                size = tensor.size(axis)
                if sizes.setdefault(dim.name, size) != size or not dim.allows(size) or dim != dims[dim.name]:
                    raise ValueError(
                        f"Dimension {axis} of {input!r} is {size} in the example. It must satisfy {dim}, "
                        "and equal the other dimensions of that name, in size and in range."
                    )
        return sizes

    def _check_beyond(self, free: FreeAxes, encoded: Any, corner: Sizes, dim: Dim, fitted: list[int]) -> int:
        """Any three points fit a parabola, so it must predict others. Gives the largest that it did."""
        shapes = [each[-1] for node in substituted(encoded["nodes"], corner) for each in node["results"]]
        growth = math.sqrt(AFFORDABLE_CELLS / (1 + sum(map(math.prod, shapes))))
        far = min(max(int(fitted[-1] * growth), fitted[-1] + 3), dim.max or math.inf, FARTHEST)
        near = max(dim.min or 2, 2), fitted[0] - 1, fitted[-1] + 1
        others = sorted(set(filter(dim.allows, (*near, int(far)))) - {1, *fitted})
        failures: dict[int, Irregular] = {}
        for size in others:
            sizes = {**corner, dim.name: size}
            try:
                trace = self._trace(free, sizes)
            except Irregular as error:  # as past the longest context of a GPT
                failures[size] = error
                continue
            if trace.encoded != substituted(encoded, sizes):
                raise Irregular(f"the model does at {dim.name}={size} not what it does at {fitted}")
        if others and len(failures) == len(others):
            raise failures[others[0]]
        return max({*fitted, *others} - failures.keys())

    def _resized(self, free: FreeAxes, sizes: Sizes) -> Call:
        """The example with its rows repeated or left out, so that values such as indices stay valid."""
        tensors = self.call.tensors()
        for name, axes in free.items():
            for axis, dim in axes.items():
                rows = minitorch.arange(sizes[dim.name], device=tensors[name].device)
                tensors[name] = tensors[name].detach().index_select(axis, rows % tensors[name].size(axis))
        return self.call.with_tensors(list(tensors.values()))

    def _quietly(self, model: Callable[..., Any], call: Call) -> Trace:
        with warnings.catch_warnings(action="ignore"):  # the example's run has given them
            return record(model, call, self.lenient)

    def _trace(self, free: FreeAxes, sizes: Sizes) -> Trace:
        try:
            trace = self._quietly(self.model, self._resized(free, sizes))
        except Exception as error:
            raise Irregular(f"the model fails at the sizes {sizes} ({error})") from error
        constants = [[each.tensors[name] for name in each.constants] for each in (trace, self.example)]
        if not _close(constants[0], constants[1], 0):
            raise Irregular("the model makes a tensor from Python or NumPy data that differs between runs")
        return trace

    def agrees(self, bundle: Bundle, call: Call, tolerance: float = 1e-3) -> bool:
        """Whether a program and the model both answer this call, and alike."""
        module = ProgramModule(bundle)
        try:
            ours, theirs = (self._quietly(each, call).outputs for each in (module, self.model))
        except Exception:
            return False
        return _close(ours, theirs, tolerance)

    def _bundle(self, encoded: dict[str, Any], dims: Iterable[Dim], advice: str) -> Bundle:
        ranges = [[dim.name, dim.min, dim.max] for dim in dims]
        program = Program(encoded | {"dims": ranges, "positional": self.call.positional, "advice": advice})
        owner = owner_of(self.model)
        saved = owner.state_dict()
        unsaved = [name for name in self.example.tensors if name not in saved]
        return Bundle(program, self.example.tensors, unsaved, owner.training)


def _neighbours(dim: Dim, size: int) -> list[int]:
    """Up to three consecutive sizes, above 1 and including the example's if the range allows."""
    first = 1 if dim.max == 2 else max(size - 2, dim.min or 2, 2)
    return [each for each in range(first, first + 3) if dim.allows(each)] or [size]


def _close(ours: Any, theirs: Any, tolerance: float) -> bool:
    def same(a: Any, b: Any) -> bool:
        if not isinstance(a, Tensor) or not isinstance(b, Tensor):
            return type(a) is type(b) and a == b
        return a.shape == b.shape and a.double().allclose(b.double(), tolerance, tolerance, equal_nan=True)

    ours, theirs = tree_leaves(ours), tree_leaves(theirs)
    return len(ours) == len(theirs) and all(map(same, ours, theirs))
