"""One run of a model as an encoded trace, with no mark left on the model.

A fused op, such as a layer norm, is recorded as its definition, so that a program is made of few and
lasting ops.
"""

from __future__ import annotations

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import minitorch
from minitorch import Tensor
from minitorch._graph.graph import Node, Value
from minitorch._graph.tracer import AS_STRIDED, READ, Tracer
from minitorch._storage import UntypedStorage
from minitorch.core.arguments import Args, Kwargs, mapped, tensors_in
from minitorch.core.devices import CPU
from minitorch.core.state import state, using
from minitorch.core.tensor_base import twin, wrap
from minitorch.dispatch import RANDOM, Primitive, primitive_of, run
from minitorch.export.arguments import Call
from minitorch.export.encoding import encode
from minitorch.export.program import STATE, TracerWarning, refuse_overriding
from minitorch.export.reads import require_as_read
from minitorch.export.registry import NAMES
from minitorch.export.tracking import SizeReader, text_is_only_shown, users_frame, users_line
from minitorch.nn import Module
from minitorch.ops import conversion, from_data, interop
from minitorch.ops.generator import Generator, generator_for, private_streams
from minitorch.overrides import TorchFunctionMode
from minitorch.utils._pytree import tree_map, tree_map_only


class Recorder(Tracer):
    """A tracer that takes unknown tensors as constants, and can undo what the model wrote.

    If `lenient`, as for `jit.trace`, a model may depend on its tensors' values. The program then checks them.
    """

    def __init__(self, lenient: bool, reader: SizeReader) -> None:
        super().__init__(self.complain)
        self.lenient, self.is_exporting, self.reader = lenient, not lenient, reader
        self.sizes_before_last_op = 0  # how many the model had read by then
        self.constants: list[Value] = []
        self.arguments: list[Value] = []
        self.undo: list[tuple[Tensor, Tensor]] = []  # what was overwritten, and a copy from before
        self.read: dict[int, Tensor] = {}  # by Python
        self.custom_function: str | None = None

    def meet_function(self, function: Any, args: Args) -> None:
        self.custom_function = function.__name__

    def meet_storage(self, storage: UntypedStorage) -> None:
        if storage in self._storages:  # what comes of its bytes would pass for a constant
            self.complain(
                "it goes to a tensor's memory without an op, as `pickle`, `save` and indexing a storage do, "
                "or takes a `deepcopy` instead of a `clone`"
            )

    def complain(self, reason: str) -> None:
        """Raise, naming the innermost line that is the user's."""
        frame = users_frame()
        raise RuntimeError(
            f'Cannot capture the model: {reason}.\n  File "{frame.filename}", line {frame.lineno}\n'
            f"    {frame.line}\nWrite it with tensor ops such as where(), or move it out of the model."
        )

    def depend_on_data(self, reason: str) -> None:
        if not self.lenient:
            self.complain(reason)
        frame = users_frame()
        message = f"The trace might not generalize, and then raises for other inputs: {reason}."
        warnings.warn_explicit(message, TracerWarning, frame.filename, frame.lineno or 0)

    def stranger(self, tensor: Tensor) -> Value:
        if buffer := self.buffer_of(tensor):
            held = {value.buffer for value in self.inputs if value not in self.arguments}
            if buffer not in held or buffer.dtype is not tensor.dtype or tensor.requires_grad:
                reason = "it reinterprets a tensor's memory, as `as_strided` and `view(dtype)` do"
                self.complain(reason)
        if self.lenient and tensor.requires_grad:
            reason = "a tensor that requires grad would become a constant, since it is no input or parameter"
            self.complain(reason)
        self.constants.append(self.add_input(tensor))
        return self.constants[-1]

    def run(self, op: Primitive, args: Args, kwargs: Kwargs) -> object:
        if op is primitive_of(from_data._lift_fresh):  # `tensor([1, 2])` becomes a copy of a constant
            return self.run(primitive_of(conversion.clone), (op.kernel(*args),), {})
        if op is AS_STRIDED:
            # Not recorded. Autograd makes such views for its own use. If the model made this one, the
            # next op on it will find a tensor that the trace does not know, and `stranger` complains.
            return run(op, args, kwargs)
        if op.is_fused and op not in NAMES:
            return self._record_definition(op, args, kwargs)
        if op is READ:
            return self._record_read(args[0])
        if op not in NAMES:
            self.complain(f"a program cannot hold the op {op.name}")
        if RANDOM in op.tags and generator_for(CPU).initial_seed() != Generator().initial_seed():
            self.complain("it seeds the random numbers, which a program would not do")
        if (out := kwargs.get("out")) is not None:
            written = self.value_of(out).buffer
            if any(written is value.buffer for value in self.constants):
                self.complain("it writes to a tensor that is no input, parameter or buffer")
            if any(written is value.buffer for value in self.inputs):
                self.undo.append((out.data, out.data.clone()))
        self.sizes_before_last_op = len(self.reader.sizes)
        result = super().run(op, args, kwargs)
        if out is not None and not out._storage._resizable:  # as after `numpy()`, whose array sees the write
            for tensor in [each for each in self.read.values() if each._storage is out._storage]:
                self._record_read(tensor)
        return result

    def _record_read(self, tensor: Tensor) -> object:
        values: Any = super().run(READ, (tensor,), {})
        self.read[id(tensor)] = tensor
        self.run(primitive_of(require_as_read), (tensor, wrap(values.copy()), users_line()), {})
        values.flags.writeable = False  # a write through NumPy would be no part of the trace
        return values

    def _record_definition(self, op: Primitive, args: Args, kwargs: Kwargs) -> object:
        """Record the ops inside a fused op, in its place. Autograd then gives the results their history."""
        given = [each._storage for each in tensors_in(args, kwargs)]
        with self, using(autocast={}):
            results = op.kernel(*args, **kwargs)
            results = mapped(lambda x: x.clone() if x._storage in given else x, results, Tensor)
        fresh = mapped(twin, results, Tensor)
        pairs = list(zip(tensors_in((results,), {}), tensors_in((fresh,), {})))
        for result, alias in pairs[: op.differentiable if op.derivatives else None]:  # the rest is detached
            self._tensors[id(alias)] = weakref.ref(alias), self.value_of(result)
        return fresh


class _Texts(TorchFunctionMode):
    """`str(x)` and `f"{x}"` hand values to Python as `.item()` does, unless the text is only shown."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        if func is not Tensor.__repr__ and func is not Tensor.__format__:
            return func(*args, **(kwargs or {}))
        if self.recorder.buffer_of(args[0]) and not args[0].is_meta and not text_is_only_shown():
            interop.read(args[0])
        with using(modes=tuple(mode for mode in state.modes if mode is not self.recorder)):
            return func(*args, **(kwargs or {}))


class Trace(NamedTuple):
    """What one run showed."""

    encoded: dict[str, Any]
    tensors: dict[str, Tensor]  # parameters, buffers and constants
    constants: list[str]
    outputs: Any
    sizes: list[int]  # those that the model read, in order


@contextlib.contextmanager
def _leaving_no_mark(model: Module, recorder: Recorder) -> Iterator[None]:
    buffers = [(module, dict(module._buffers)) for module in model.modules()]
    memory = [(tensor, tensor.detach()) for tensor in (*model.parameters(), *model.buffers())]
    try:
        with private_streams():
            yield
        rebound = any(own._buffers[name] is not old[name] for own, old in buffers for name in old)
        if rebound or any(tensor._storage is not old._storage for tensor, old in memory):
            recorder.complain("it assigns a new tensor to a buffer, or to `.data`, instead of using `copy_`")
    finally:
        for module, before in buffers:
            module._buffers.update(before)
        for tensor, old in memory:
            tensor.data = old
        for overwritten, values in reversed(recorder.undo):
            overwritten.copy_(values)


def owner_of(model: Callable[..., Any]) -> Module:
    """The module that holds a model's parameters: itself, a method's own, or else an empty one."""
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, Module) else Module()


def record(model: Callable[..., Any], call: Call, lenient: bool, reader: SizeReader | None = None) -> Trace:
    """Run the model once, on contiguous copies of the arguments."""
    owner, reader = owner_of(model), reader or SizeReader()
    refuse_overriding(call.tensors())
    tensors: dict[str, Tensor] = dict(owner.named_parameters(remove_duplicate=False))
    tensors |= owner.named_buffers(remove_duplicate=False)
    copies = [
        each.detach().clone(memory_format=minitorch.contiguous_format) for each in call.tensors().values()
    ]
    call, recorder = call.with_tensors(copies), Recorder(lenient, reader)
    names = {recorder.add_input(tensor): name for name, tensor in call.tensors().items()}
    recorder.arguments = list(names)
    for name, tensor in {id(tensor): (name, tensor) for name, tensor in tensors.items()}.values():
        names[recorder.add_input(tensor)] = STATE + name

    with _leaving_no_mark(owner, recorder):
        with recorder, _Texts(recorder), reader.reading():
            result = tree_map(reader.plain, call.apply(model))
        measures_last = len(reader.sizes) > recorder.sizes_before_last_op
        returned = tree_map_only(Tensor, recorder.value_of, result)
        result = tree_map_only(Tensor, lambda each: each.detach().clone(), result)

    constants = {f"_constant{number}": value for number, value in enumerate(recorder.constants)}
    tensors |= {name: recorder.inputs[value].detach() for name, value in constants.items()}
    names |= {value: STATE + name for name, value in constants.items()}

    def declared(value: Value) -> Any:
        name = names.setdefault(value, f"%{len(names)}")
        return encode((name, value.dtype, value.device, value.shape), names)

    def encoded(node: Node) -> dict[str, Any]:
        return {
            "op": NAMES[node.op],
            "args": encode(node.args, names),
            "kwargs": encode(node.kwargs, names),
            "results": [declared(value) for value in node.results],
            # If all of the run was under no_grad, the program can still be trained later.
            "grad": node.grad_enabled or not state.grad_enabled,
        }

    trace = {
        "arguments": encode(call.with_tensors(recorder.arguments).arguments, names),
        "inputs": [declared(value) for value in recorder.inputs],
        "nodes": [encoded(node) for node in recorder.nodes if node.op is not READ],
        "outputs": encode(returned, names),
        "custom_function": recorder.custom_function,
        "measures_last": measures_last,
    }
    return Trace(trace, tensors, list(constants), result, reader.sizes)
