"""The one road that every primitive takes, like PyTorch's dispatcher.

    exp(x) -> the front door -> autograd makes a node -> each mode -> a kernel -> autograd links the result

A *primitive* has a kernel, which works on arrays, and a formula for each input's derivative. Every other
op is a *composite*: plain Python that calls primitives, and gets its derivative from theirs.

An op is defined once. `minitorch.kernels` may offer a `tuned` kernel for some of its calls, which gives the
same result sooner. An op that is written in tensor ops, but is worth tuning as a whole, is `fused`.
"""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from minitorch._runtime.forking import between_forks, other_threads
from minitorch.core import backend
from minitorch.core.arguments import Args, Kwargs, flattened, has_complex, mapped, tensors_in
from minitorch.core.devices import CPU, device
from minitorch.core.elementwise import elementwise
from minitorch.core.state import state, using
from minitorch.core.tensor_base import TensorBase, twin
from minitorch.front_door import F, composite, front_door, not_a_tensor
from minitorch.tape import history
from minitorch.tape.formulas import Derivatives

if TYPE_CHECKING:
    from minitorch._storage import UntypedStorage
    from minitorch._tensor import Tensor

__all__ = [
    "Mode",
    "Out",
    "Primitive",
    "Tag",
    "composite",
    "elementwise",
    "fused",
    "inplace",
    "primitive",
    "primitive_of",
    "tuned",
]

Out: TypeAlias = "Tensor | None"
IN_PLACE: Any = object()  # as `out`, it means "the first argument"


class Tag(enum.Flag):
    """What kind of op a primitive is. Tools such as `vmap` and `compile` go by this, never by its name."""

    NONE = 0
    POINTWISE = enum.auto()  # each element of the result comes from the operands' elements in that place
    LINEAR = enum.auto()  # twice the inputs give twice the result, and their sum the sum of the results
    PRODUCT = enum.auto()  # it is linear in each input while the other stays fixed
    RANDOM = enum.auto()  # it draws from a random stream
    DATA_DEPENDENT = enum.auto()  # the shape of its result, or what Python does next, depends on values
    LAST_DIMS = enum.auto()  # it works on the last dimensions of its tensors, whatever comes before them
    COMPLEX = enum.auto()  # its kernel and formulas are right for complex numbers. Without it, those raise


POINTWISE, RANDOM, DATA_DEPENDENT = Tag.POINTWISE, Tag.RANDOM, Tag.DATA_DEPENDENT
LINEAR, PRODUCT, COMPLEX = Tag.LINEAR, Tag.PRODUCT, Tag.COMPLEX


def uses_tuned_kernels() -> bool:
    """True, unless `use_plain_kernels()` has asked for the definitions alone."""
    return not state.plain_kernels


class TunedKernel(NamedTuple):
    """A quicker way to an op's result, and the test of whether it suits a call."""

    kernel: Callable[..., Any]
    suits: Callable[..., bool] | None


class Primitive:
    """An op's definition, `kernel`, and what the dispatcher needs to know about it. See `primitive`."""

    def __init__(self, kernel: Callable[..., Any]) -> None:
        self.kernel = kernel
        self.name = kernel.__name__.strip("_")  # for people to read: two ops may have the same
        self.signature = inspect.signature(kernel)
        self.positional = [p for p in self.signature.parameters.values() if p.kind is not p.KEYWORD_ONLY]
        self.arity = len(self.positional)
        self.derivatives: Derivatives | None = None
        self.tags = Tag.NONE
        self.view = self.any_device = self.is_fused = self.takes_complex = False
        self.differentiable: int | None = 1
        self.mutated_positions: list[int] = []
        self.older_form: Callable[[Args, Kwargs], Args] | None = None  # reads a call with more positionals
        self.tuned: dict[str, list[TunedKernel]] = {}  # by the type of device

    def complete(self, args: Args, kwargs: Kwargs) -> Args:
        """All the positional arguments, including those given by keyword or left to their defaults."""
        if len(args) > self.arity and self.older_form is not None:
            return self.older_form(args, kwargs)
        for parameter in self.positional[len(args) :]:
            value = kwargs.pop(parameter.name, parameter.default)
            if value is parameter.empty:
                raise TypeError(f"{self.name}() is missing its argument '{parameter.name}'")
            args += (value,)
        return args

    def kernel_for(self, where: device, args: Args, kwargs: Kwargs) -> Callable[..., Any]:
        """The first tuned kernel that suits this call, or else the op's own definition."""
        is_tuned = where.type in self.tuned and uses_tuned_kernels()
        if is_tuned and not (self.takes_complex and has_complex(args)):  # those are written for real numbers
            for kernel, suits in self.tuned[where.type]:
                if suits is None or suits(*args, **kwargs):
                    return kernel
        return self.run_definition if self.is_fused else self.kernel

    def run_definition(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the tensor ops of a fused op as if they were one kernel: unrecorded, and into new memory."""
        with using(grad_enabled=False, autocast={}):
            results = self.kernel(*args, **kwargs)
            given = {id(each._storage) for each in tensors_in(args, kwargs)}
            return mapped(lambda x: x.clone() if id(x._storage) in given else twin(x), results, TensorBase)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


def primitive(
    *,
    tags: Tag = Tag.NONE,
    node: str | None = None,
    view: bool = False,
    outputs: Sequence[str] = ("result",),
    differentiable: int | None = 1,
    mutates: Sequence[str] = (),
    any_device: bool = False,
    **formulas: Callable[..., Any],
) -> Callable[[F], F]:
    """Make a kernel an op. Each further keyword names an input and gives its derivative (see `formulas`).

    tags: what kind of op it is.
    node: the name of its `grad_fn`, if not the kernel's in CamelCase with "Backward0".
    view: it returns aliases of its first argument.
    outputs: names by which formulas can ask for its results, of which the first `differentiable` (or all,
        for None) have gradients.
    mutates: arguments that it overwrites, out of autograd's sight, as an optimizer's update does.
    any_device: its tensors need not be on one device.
    """

    def define(kernel: F) -> F:
        op = Primitive(kernel)
        op.tags, op.view, op.differentiable, op.any_device = tags, view, differentiable, any_device
        op.takes_complex = view or COMPLEX in tags
        op.mutated_positions = [list(op.signature.parameters).index(name) for name in mutates]
        if formulas:
            name = node or op.name.title().replace("_", "") + "Backward0"
            op.derivatives = Derivatives(name, op.signature, formulas, outputs)
        function = front_door(MethodType(dispatch, op), like=kernel)  # `dispatch`, with `op` filled in
        function.primitive = op  # type: ignore[attr-defined]
        return function

    return define


def primitive_of(function: Any) -> Primitive:
    """The `Primitive` behind a function such as `exp`. Tables of ops have these as their keys."""
    op: Primitive = function.primitive
    return op


def by_primitive(rows: dict[Any, Any]) -> dict[Primitive, Any]:
    """A table of ops, from rows whose key is a function such as `exp`, or a tuple of them."""
    return {primitive_of(function): row for key, row in rows.items() for function in flattened([key])}


def fused(**options: Any) -> Callable[[F], F]:
    """A `primitive` that is defined in tensor ops, so that a tool can look inside and a kernel stand in.

    It may do without formulas. Whenever autograd has to follow it, it is then just a composite.
    """

    def define(definition: F) -> F:
        function = primitive(**options)(definition)
        primitive_of(function).is_fused = True
        return function

    return define


def tuned(op: Any, *device_types: str, when: Callable[..., bool] | None = None) -> Callable[[F], F]:
    """Offer a quicker kernel for a primitive, on some types of device, for the calls that satisfy `when`."""

    def register(kernel: F) -> F:
        for device_type in device_types:
            primitive_of(op).tuned.setdefault(device_type, []).append(TunedKernel(kernel, when))
        return kernel

    return register


def inplace(op: F) -> F:
    """The in-place form of an op that takes `out`: the same kernel, writing into the first argument."""
    body = (op if hasattr(op, "body") else composite(op)).body  # type: ignore[attr-defined]
    function = front_door(lambda args, kwargs: body(args, dict(**kwargs, out=IN_PLACE)), like=op)
    function.__name__ = function.__qualname__ = f"{op.__name__.lstrip('_')}_"
    return function


open_dual_levels: list[Any] = []  # those of all threads; `state.dual_levels` has this thread's


def dispatch(op: Primitive, args: Args, kwargs: Kwargs, with_tangents: bool = True) -> Any:
    """Run a primitive, and record it if any input requires grad. Forward mode calls back without tangents."""
    if len(args) != op.arity:
        args = op.complete(args, kwargs)
    if not op.takes_complex and (has_complex(args) or (kwargs and has_complex(kwargs.values()))):
        raise NotImplementedError(
            f"{op.name}() is not implemented for complex numbers; apply it to .real, .imag or .abs()"
        )
    if open_dual_levels:  # forward mode
        for level in open_dual_levels.copy():
            level.refuse_other_threads(args, kwargs)
        if state.dual_levels and with_tangents and not op.view:  # a view's tangent needs no work
            return state.dual_levels[-1].dispatch(op, args, kwargs)
    if op.is_fused and op.derivatives is None and _any_requires_grad(args, kwargs):
        with using(autocast={}):  # it has no formulas, so autograd records the ops of its definition
            return op.kernel(*args, **kwargs)
    if kwargs and kwargs.get("out") is not None:
        write = _write_in_place if kwargs["out"] is IN_PLACE else _write_out
        return write(op, args, kwargs)

    node = op.derivatives.record(args, kwargs) if op.derivatives and state.grad_enabled else None
    result = run(op, args, kwargs)
    if op.view:
        history.track_views(result, args[0])
    if node is not None:
        node._link(result, op.differentiable)
    if op.mutated_positions:
        for position in op.mutated_positions:
            if args[position] is not None:
                history.bump_version(args[position])
    return result


def _any_requires_grad(args: Args, kwargs: Kwargs) -> bool:
    return state.grad_enabled and any(map(history.requires_grad, tensors_in(args, kwargs)))


def _write_in_place(op: Primitive, args: Args, kwargs: Kwargs) -> Tensor:
    target: Tensor = args[0]
    node = None
    if state.grad_enabled and op.derivatives:
        node = op.derivatives.record(args, kwargs, in_place=True)
    elif state.grad_enabled and history.requires_grad(target):
        raise RuntimeError(
            f"{op.name}_() has no derivative, so it cannot overwrite a tensor that requires grad"
        )
    if node is not None:
        history.check_writable(target)
    run(op, args, {**kwargs, "out": target})
    history.bump_version(target)
    if node is not None and target._dtype.is_inexact:
        history.rebase_history(target, node)
        node._save_outputs([target])
    return target


def _write_out(op: Primitive, args: Args, kwargs: Kwargs) -> Tensor:
    out: Tensor = kwargs["out"]
    if not isinstance(out, TensorBase):
        raise not_a_tensor(op.name, "out", out)
    if op.derivatives and _any_requires_grad(args, kwargs):
        raise RuntimeError(
            f"{op.name}(): out= does not support automatic differentiation, but an argument requires grad. "
            "Leave out= away, or call it under no_grad()."
        )
    run(op, args, kwargs)
    history.bump_version(out)
    return out


def run(op: Primitive, args: Args, kwargs: Kwargs) -> Any:
    """The part below autograd: hand the call to the innermost mode, or if there is none, to a kernel."""
    if modes := state.modes:
        with using(modes=modes[:-1]):
            return modes[-1].run(op, args, kwargs)
    if op.view:  # it computes nothing, on any device
        return op.kernel(*args, **kwargs)
    where = _common_device(op, args, kwargs) if backend.other_devices else CPU
    kernel = op.kernel_for(where, args, kwargs) if op.tuned or op.is_fused else op.kernel
    if other_threads():  # one of which might fork
        kernel, args = between_forks, (kernel, *args)
    quiet = backend.QUIET.copy()
    try:
        if where is CPU:  # passing no keywords is quicker than passing an empty dict of them
            return quiet.run(kernel, *args, **kwargs) if kwargs else quiet.run(kernel, *args)
        with where.backend.current():
            return quiet.run(kernel, *args, **kwargs)
    except MemoryError as error:
        raise RuntimeError(f"{op.name}() can't allocate memory: {error}") from None


def _common_device(op: Primitive, args: Args, kwargs: Kwargs) -> device:
    """The device to run on. A 0-d CPU tensor is like a number, and may join tensors on any."""
    found = None
    for each in flattened((*args, *kwargs.values()) if kwargs else args):
        if isinstance(each, TensorBase) and (each._device is not CPU or each._shape):
            where = each._device
        elif type(each) is device:
            where = each if hasattr(each, "backend") else backend.resolve(each)
        else:
            continue
        if found is not None and where is not found and not op.any_device:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {op.name}() got both {found} and "
                f"{where}. Move the model and its inputs to one of them with .to(device)."
            )
        if found is None or found is CPU:
            found = where
    return found or CPU


class Mode:
    """Sees every primitive that this thread runs inside `with mode:`, those of backward included.

    Like PyTorch's `TorchDispatchMode`. Override `run`; while it runs, this mode is off.
    """

    def run(self, op: Primitive, args: Args, kwargs: Kwargs) -> Any:
        """Return the op's result. `super().run(op, args, kwargs)` computes it."""
        return run(op, args, kwargs)

    def meet_function(self, function: Any, args: Args) -> Callable[..., Any] | None:
        """A custom `autograd.Function` is about to run. A mode may return a stand-in for its `forward`."""
        return None

    def meet_storage(self, storage: UntypedStorage) -> None:
        """Python is about to read or write a storage's cells without any op, as `pickle` does."""

    def __enter__(self) -> Self:
        state.modes += (self,)
        return self

    def __exit__(self, *exception: Any) -> None:
        state.modes = tuple(mode for mode in state.modes if mode is not self)
