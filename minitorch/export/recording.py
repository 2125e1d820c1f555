"""One run of a model as an encoded trace, with no mark left on the model.

Tracing uses the plain definition of each layer, not its tuned kernel, so that a program is made of few and
lasting ops.
"""

from __future__ import annotations

import contextlib
import inspect
import operator
import os
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import minitorch
from minitorch import Tensor
from minitorch.autograd.function import Function, FunctionCtx
from minitorch.compiler.graph import Node, Value
from minitorch.compiler.tracer import Tracer
from minitorch.core.state import settings, state
from minitorch.dispatch import Args, Kwargs, Primitive, run
from minitorch.export.encoding import encode, find_op, op_key
from minitorch.export.program import STATE
from minitorch.nn import Module
from minitorch.ops.indexing import _sliced
from minitorch.utils._pytree import tree_flatten, tree_map, tree_unflatten


class TracerWarning(Warning):
    """A trace has frozen something that could differ for other inputs."""


class Recorder(Tracer):
    """A tracer that takes unknown tensors as constants, and can undo what the model wrote."""

    def __init__(self, lenient: bool) -> None:
        super().__init__(self.complain)
        self.lenient = lenient
        self.constants: list[Value] = []
        self.arguments: list[Value] = []
        self.undo: list[tuple[Any, Any]] = []
        self.differentiable = True  # unless it calls a custom Function, whose backward is Python code

    def complain(self, reason: str, fatal: bool = False) -> None:
        """Raise or warn, at the innermost line that is the user's."""
        library = os.path.dirname(minitorch.__file__) + os.sep
        frame = [each for each in traceback.extract_stack() if not each.filename.startswith(library)][-1]
        if fatal or not self.lenient:
            raise RuntimeError(
                f'Cannot capture the model: {reason}.\n  File "{frame.filename}", line {frame.lineno}\n'
                f"    {frame.line}\nWrite it with tensor ops such as where(), or move it out of the model."
            )
        message = f"The trace might be incorrect for other inputs: {reason}."
        warnings.warn_explicit(message, TracerWarning, frame.filename, frame.lineno or 0)

    def stranger(self, tensor: Tensor) -> Value:
        if tensor._storage in self._storages:
            buffer = self._storages[tensor._storage][0]
            held = {value.buffer for value in self.inputs if value not in self.arguments}
            if buffer not in held or buffer.dtype is not tensor.dtype or tensor.requires_grad:
                reason = "it reinterprets a tensor's memory, as `as_strided` and `view(dtype)` do"
                self.complain(reason, fatal=True)
        if self.lenient and tensor.requires_grad:
            reason = "a tensor that requires grad would become a constant, since it is no input or parameter"
            self.complain(reason, fatal=True)
        self.constants.append(self.add_input(tensor))
        return self.constants[-1]

    def value_of(self, tensor: Tensor) -> Value:
        self.differentiable &= not isinstance(tensor._grad_fn, FunctionCtx)
        reference, known = self._tensors.get(id(tensor), (None, None))
        if reference and reference() is tensor and known and known.window[1:3] != tensor._geometry[:2]:
            # An op like `t_()` changed it. Without `requires_grad` to go by, the tracer would see a detach.
            buffer, origin = self._storages[tensor._storage]
            if view := self._windows.get((buffer, *tensor._geometry[:2], tensor._offset - origin)):
                return view
        return super().value_of(tensor)

    def run(self, op: Primitive, args: Args, kwargs: Kwargs) -> object:
        if op.name == "lift_fresh":  # `tensor([1, 2])` becomes a copy of a constant
            return self.run(minitorch.clone.primitive, (op.kernel(*args),), {})  # type: ignore[attr-defined]
        if op.name == "as_strided":  # autograd's own are never used, and the model's will be strangers
            return run(op, args, kwargs)
        if op.name != "read" and find_op(op_key(op)) is not op:
            self.complain(f"a program cannot hold the op {op.name}", fatal=True)
        if (out := kwargs.get("out")) is not None:
            written = self.value_of(out).buffer
            if any(written is value.buffer for value in self.constants):
                self.complain("it writes to a tensor that is no input, parameter or buffer", fatal=True)
            if any(written is value.buffer for value in self.inputs):
                self.undo.append((out._array, out._array.copy()))
        result = super().run(op, args, kwargs)
        # `x[:8]` reaches the dispatcher as `x[:3]` if there are three rows, which would be wrong for more.
        if op.name == "slice" and (caller := _locals_of(_sliced)):
            node, item = self.nodes[-1], caller["item"]
            bounds = [None if each is None else operator.index(each) for each in (item.start, item.stop)]
            node.args = (*node.args[:2], *bounds, node.args[4])
        self.differentiable &= _locals_of(Function.apply) is None
        return result


def _locals_of(function: Callable[..., Any]) -> Mapping[str, Any] | None:
    """The variables of the innermost running call of a function. The dispatcher does not tell who called."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    return next((frame.f_locals for frame in frames if frame.f_code is function.__code__), None)


class Call(NamedTuple):
    """A model's arguments by name, of which the first few are given by position."""

    arguments: Kwargs
    positional: int

    @classmethod
    def of(cls, model: Callable[..., Any], args: Args, kwargs: Kwargs) -> Call:
        parameters = inspect.signature(model.forward if isinstance(model, Module) else model).parameters
        names = [name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        names += [f"args_{position}" for position in range(len(names), len(args))]
        if not kwargs.keys().isdisjoint(names[: len(args)]):
            raise TypeError(f"an argument of the model is given both by position and among {list(kwargs)}")
        return cls(dict(zip(names, args)) | kwargs, len(args))

    def tensors(self) -> dict[str, Tensor]:
        """The tensors among the arguments, by the names that they have in the graph."""
        found = {}
        for name, argument in self.arguments.items():
            leaves, spec = tree_flatten(argument)
            for number, leaf in enumerate(each for each in leaves if isinstance(each, Tensor)):
                found[name if spec.is_leaf() else f"{name}.{number}"] = leaf
        return found

    def with_tensors(self, tensors: list[Any]) -> Call:
        leaves, spec = tree_flatten(self.arguments)
        new = iter(tensors)
        leaves = [next(new) if isinstance(each, Tensor) else each for each in leaves]
        return Call(tree_unflatten(leaves, spec), self.positional)


class Trace(NamedTuple):
    """What one run showed."""

    encoded: dict[str, Any]
    tensors: dict[str, Tensor]  # parameters, buffers and constants
    constants: list[str]
    outputs: Any


@contextlib.contextmanager
def _leaving_no_mark(model: Module, recorder: Recorder) -> Iterator[None]:
    buffers = [(module, dict(module._buffers)) for module in model.modules()]
    memory = [(tensor, tensor.detach()) for tensor in (*model.parameters(), *model.buffers())]
    plain, settings.plain_kernels = settings.plain_kernels, True
    try:
        with minitorch.random.fork_rng():
            yield
        rebound = any(own._buffers[name] is not old[name] for own, old in buffers for name in old)
        if rebound or any(tensor._storage is not old._storage for tensor, old in memory):
            recorder.complain("it assigns a new tensor to a buffer, or to `.data`, instead of using `copy_`")
    finally:
        settings.plain_kernels = plain
        for module, before in buffers:
            module._buffers.update(before)
        for tensor, old in memory:
            tensor.data = old
        for array, values in reversed(recorder.undo):
            array[...] = values


def record(model: Callable[..., Any], call: Call, lenient: bool) -> Trace:
    """Run the model once, on contiguous copies of the arguments."""
    owner = getattr(model, "__self__", model)
    owner = owner if isinstance(owner, Module) else Module()
    tensors: dict[str, Tensor] = dict(owner.named_parameters(remove_duplicate=False))
    tensors |= owner.named_buffers(remove_duplicate=False)
    copies = [
        each.detach().clone(memory_format=minitorch.contiguous_format) for each in call.tensors().values()
    ]
    call, recorder = call.with_tensors(copies), Recorder(lenient)
    names = {recorder.add_input(tensor): name for name, tensor in call.tensors().items()}
    recorder.arguments = list(names)
    for name, tensor in {id(tensor): (name, tensor) for name, tensor in tensors.items()}.values():
        names[recorder.add_input(tensor)] = STATE + name

    items = list(call.arguments.items())
    with _leaving_no_mark(owner, recorder):
        with recorder:
            result = model(*(each for _, each in items[: call.positional]), **dict(items[call.positional :]))
        returned = tree_map(
            lambda each: recorder.value_of(each) if isinstance(each, Tensor) else each, result
        )
        result = tree_map(lambda each: each.detach().clone() if isinstance(each, Tensor) else each, result)

    constants = {f"_constant{number}": value for number, value in enumerate(recorder.constants)}
    tensors |= {name: recorder.inputs[value].detach() for name, value in constants.items()}
    names |= {value: STATE + name for name, value in constants.items()}

    def declared(value: Value) -> Any:
        name = names.setdefault(value, f"%{len(names)}")
        return encode((name, value.dtype, value.device, value.shape), names)

    def encoded(node: Node) -> dict[str, Any]:
        return {
            "op": op_key(node.op),
            "args": encode(node.args, names),
            "kwargs": encode(node.kwargs, names),
            "results": [declared(value) for value in node.results],
            # If all of the run was under no_grad, the program can still be trained later.
            "grad": recorder.differentiable and (node.grad_enabled or not state.grad_enabled),
        }

    trace = {
        "arguments": encode(call.with_tensors(recorder.arguments).arguments, names),
        "inputs": [declared(value) for value in recorder.inputs],
        "nodes": [encoded(node) for node in recorder.nodes if node.op.name != "read"],
        "outputs": encode(returned, names),
    }
    return Trace(trace, tensors, list(constants), result)
