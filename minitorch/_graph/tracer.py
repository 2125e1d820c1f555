"""Recording a graph: a dispatch mode that notes each primitive as it runs. Like PyTorch's `make_fx`.

The ops run for real, so the trace knows every shape and stride without a second set of rules for them. It
sees nothing of the Python between the ops: a loop is unrolled, and of an `if` only one branch remains.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable

from minitorch import Tensor
from minitorch._graph.graph import Buffer, Node, Value
from minitorch._storage import UntypedStorage
from minitorch.core.arguments import Args, Kwargs, mapped
from minitorch.core.dtypes import bool_, uint8
from minitorch.core.state import state
from minitorch.dispatch import DATA_DEPENDENT, Mode, Primitive, primitive, primitive_of
from minitorch.ops import indexing, interop, variable, views

# `detach()` and `.data` do not pass the dispatcher, but a graph must show them.
detach = primitive()(variable.detach)
DETACH, READ, INDEX, AS_STRIDED = map(primitive_of, (detach, interop.read, indexing._index, views.as_strided))

_READS_VALUES = "it reads a tensor's values in Python, as `.item()` and `if x > 0` do"


def _dependence_on_data(op: Primitive, args: Args) -> str | None:
    if op is READ:
        return _READS_VALUES
    by_mask = op is INDEX and any(each is not None and each._dtype in (bool_, uint8) for each in args[1])
    if by_mask or DATA_DEPENDENT in op.tags:
        return "a result's shape depends on a tensor's values, as in `x[mask]`, `nonzero()` and `unique()`"
    return None


class Tracer(Mode):
    """Inside `with tracer:`, appends a node to `nodes` for each primitive.

    It calls `give_up(reason)` when it meets what a graph cannot hold. If that returns, the op still runs.
    """

    def __init__(self, give_up: Callable[[str], None]) -> None:
        self.give_up = give_up
        self.recording = True
        self.is_exporting = False
        self.nodes: list[Node] = []
        self.inputs: dict[Value, Tensor] = {}
        self.uses_offsets = False  # whether the trace holds only for inputs that start where these did
        # Weak, so that tracing keeps no more memory alive than running does.
        self._tensors: dict[int, tuple[weakref.ref[Tensor], Value]] = {}
        self._storages: weakref.WeakKeyDictionary[UntypedStorage, tuple[Buffer, int]]
        self._storages = weakref.WeakKeyDictionary()
        self._windows: dict[object, Value] = {}

    def add_input(self, tensor: Tensor) -> Value:
        """Declare a tensor that was there before the trace."""
        value = self._define(tensor, origin=tensor._offset)
        self.inputs[value] = tensor
        return value

    def buffer_of(self, tensor: Tensor) -> Buffer | None:
        """What stands for a tensor's storage, if the trace has met that."""
        known = self._storages.get(tensor._storage)
        return known[0] if known else None

    def stranger(self, tensor: Tensor) -> Value:
        """The value of a tensor that is no input and that no op made. Subclasses may welcome it."""
        if tensor._storage in self._storages:  # the base of an input, whose history autograd is rewriting
            self.give_up("it overwrites a view in a way that autograd records, or resizes a tensor")
        self.give_up("it uses a tensor whose source cannot be followed, such as one from a NumPy array")
        return self.add_input(tensor)

    def depend_on_data(self, reason: str) -> None:
        """Called before an op after which Python may go by a tensor's values."""
        self.give_up(reason)

    def value_of(self, tensor: Tensor) -> Value:
        """What stands for this tensor in the graph."""
        if tensor._storage not in self._storages:
            return self.stranger(tensor)
        buffer, origin = self._storages[tensor._storage]
        window = buffer, tensor._shape, tensor._strides, tensor._offset - origin
        if tensor._dtype is not buffer.dtype or window not in self._windows:
            return self.stranger(tensor)
        reference, value = self._tensors.get(id(tensor), (None, None))
        if reference is not None and value is not None and reference() is tensor and value.buffer is buffer:
            # Its window is another if an op such as `t_()` gave it the geometry of a view.
            return value if value.window == window else self._windows[window]
        if tensor.requires_grad:
            return self._windows[window]
        source, detached = self._windows[window], self._define(tensor)
        self.nodes.append(Node(DETACH, (source,), {}, (detached,)))
        return detached

    def _define(self, tensor: Tensor, origin: int = 0) -> Value:
        if tensor._storage not in self._storages:
            size = tensor._storage.nbytes() // tensor._dtype.itemsize
            self._storages[tensor._storage] = Buffer(tensor._dtype, tensor._device, size), origin
        buffer, origin = self._storages[tensor._storage]
        if tensor._dtype is not buffer.dtype:
            self.give_up("it sees one storage as two dtypes")
        value = Value(buffer, tensor._shape, tensor._strides, tensor._offset - origin)
        self._tensors[id(tensor)] = weakref.ref(tensor), value
        self._windows.setdefault(value.window, value)
        return value

    def run(self, op: Primitive, args: Args, kwargs: Kwargs) -> object:
        if not self.recording:
            return super().run(op, args, kwargs)
        if reason := _dependence_on_data(op, args):
            self.depend_on_data(reason)
        node_args, node_kwargs = mapped(self.value_of, (args, kwargs), Tensor)
        result = super().run(op, args, kwargs)

        out = kwargs.get("out")
        if out is not None and out._shape != node_kwargs["out"].shape:
            self.give_up("an op resizes its `out=` tensor")
        targets = [node_kwargs.get("out"), *(node_args[position] for position in op.mutated_positions)]
        returned = result if isinstance(result, tuple) else (result,)
        if op is not READ and not all(each is None or isinstance(each, Tensor) for each in returned):
            self.give_up(_READS_VALUES)
        results = [
            node_kwargs["out"] if each is out else self._define(each)
            for each in returned
            if isinstance(each, Tensor)
        ]
        overwritten = tuple(each for each in targets if each is not None)
        self.nodes.append(Node(op, node_args, node_kwargs, tuple(results), overwritten, state.grad_enabled))
        if op is AS_STRIDED and args[3] is not None:
            self.uses_offsets |= any(results[0].buffer is each.buffer for each in self.inputs)
        return result
