"""The one road that every primitive takes, like PyTorch's dispatcher.

    exp(x) -> autograd records a node -> each active mode -> the kernel -> autograd links the result

A *primitive* has a kernel, which works on arrays, and a formula for each input's derivative. Every other
op is a *composite*: plain Python that calls primitives, and gets its derivative from theirs.
A few common ops have a tuned twin of this road, in `ops/shortcuts.py`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar, cast

from minitorch.core import backend
from minitorch.core.backend import QUIET
from minitorch.core.devices import CPU, device
from minitorch.core.elementwise import elementwise
from minitorch.core.state import settings, state, using
from minitorch.core.tensor_base import TensorBase, tensor_class
from minitorch.tape import history
from minitorch.tape.formulas import Derivatives

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

__all__ = ["Mode", "Out", "Primitive", "composite", "elementwise", "inplace", "primitive"]

F = TypeVar("F", bound=Callable[..., Any])
Out: TypeAlias = "Tensor | None"
Args: TypeAlias = tuple[Any, ...]
Kwargs: TypeAlias = dict[str, Any]

IN_PLACE: Any = object()  # as `out`, it means "the first argument"
_OTHER_SPELLINGS = {"axis": "dim", "keepdims": "keepdim", "from": "from_"}


class Primitive:
    """An op's kernel and what the dispatcher needs to know about it. See `primitive`."""

    def __init__(self, kernel: Callable[..., Any]) -> None:
        self.kernel = kernel
        self.name = kernel.__name__.strip("_")
        self.signature = inspect.signature(kernel)
        self.positional = [p for p in self.signature.parameters.values() if p.kind is not p.KEYWORD_ONLY]
        self.arity = len(self.positional)
        self.tensor_positions = [i for i, p in enumerate(self.positional) if _is_tensor_type(p.annotation)]
        self.derivatives: Derivatives | None = None
        self.view = False
        self.any_device = False
        self.differentiable: int | None = 1
        self.mutated_positions: list[int] = []

    def complete(self, args: Args, kwargs: Kwargs) -> Args:
        """All the positional arguments, including those given by keyword or left to their defaults."""
        _respell(kwargs)
        for parameter in self.positional[len(args) :]:
            value = kwargs.pop(parameter.name, parameter.default)
            if value is parameter.empty:
                raise TypeError(f"{self.name}() is missing its argument '{parameter.name}'")
            args += (value,)
        return args

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


def primitive(
    *,
    node: str | None = None,
    view: bool = False,
    outputs: Sequence[str] = ("result",),
    differentiable: int | None = 1,
    mutates: Sequence[str] = (),
    any_device: bool = False,
    **formulas: Callable[..., Any],
) -> Callable[[F], F]:
    """Make a kernel an op. Each further keyword names an input and gives its derivative (see `formulas`).

    node: the name of its `grad_fn`, if not the kernel's in CamelCase with "Backward0".
    view: it returns aliases of its first argument.
    outputs: names by which formulas can ask for its results, of which the first `differentiable` (or all,
        for None) have gradients.
    mutates: arguments that it overwrites, out of autograd's sight, as an optimizer's update does.
    any_device: its tensors need not be on one device.

    Arguments that the kernel annotates as `Tensor` are checked to be tensors.
    """

    def define(kernel: F) -> F:
        op = Primitive(kernel)
        op.view, op.differentiable, op.any_device = view, differentiable, any_device
        op.mutated_positions = [list(op.signature.parameters).index(name) for name in mutates]
        if formulas:
            name = node or op.name.title().replace("_", "") + "Backward0"
            op.derivatives = Derivatives(name, op.signature, formulas, outputs)

        @functools.wraps(kernel)
        def call(*args: Any, **kwargs: Any) -> Any:
            return dispatch(op, args, kwargs)

        call.primitive = op  # type: ignore[attr-defined]
        return cast(F, call)

    return define


def dispatch(op: Primitive, args: Args, kwargs: Kwargs) -> Any:
    """Run a primitive, and record it if any input requires grad."""
    if len(args) < op.arity:
        args = op.complete(args, kwargs)
    for position in op.tensor_positions:
        if not isinstance(args[position], TensorBase):
            raise _not_a_tensor(op.name, op.positional[position].name, args[position])
    if kwargs and kwargs.get("out") is not None:
        return (
            _write_in_place(op, args, kwargs) if kwargs["out"] is IN_PLACE else _write_out(op, args, kwargs)
        )

    node = op.derivatives.record(args, kwargs) if op.derivatives and state.grad_enabled else None
    result = run(op, args, kwargs)
    if node is None and not (op.view or op.mutated_positions or settings.subclasses_in_use):
        return result

    results = result if type(result) is tuple else (result,)
    if op.view:
        restriction = "is one of several that one call returned" if results is result else None
        for each in results:
            history.track_view(each, args[0], restriction)
    if node is not None and results and results[0]._dtype.is_floating_point:
        for each in results[: op.differentiable]:
            history.set_history(each, node)
        if node._plan.outputs:
            node._save_outputs(results)
    for position in op.mutated_positions:
        if args[position] is not None:
            history.bump_version(args[position])
    if settings.subclasses_in_use:
        _keep_subclass(args, results)
    return result


def _write_in_place(op: Primitive, args: Args, kwargs: Kwargs) -> Tensor:
    target: Tensor = args[0]
    node = (
        op.derivatives.record(args, kwargs, in_place=True) if op.derivatives and state.grad_enabled else None
    )
    if op.derivatives is None and state.grad_enabled and history.requires_grad(target):
        raise RuntimeError(
            f"{op.name}_() has no derivative, so it cannot overwrite a tensor that requires grad"
        )
    if node is not None:
        history.check_writable(target)
    run(op, args, kwargs | {"out": target})
    history.bump_version(target)
    if node is not None and target._dtype.is_floating_point:
        history.rebase_history(target, node)
        node._save_outputs([target])
    return target


def _write_out(op: Primitive, args: Args, kwargs: Kwargs) -> Tensor:
    out: Tensor = kwargs["out"]
    if not isinstance(out, TensorBase):
        raise _not_a_tensor(op.name, "out", out)
    if (
        state.grad_enabled
        and op.derivatives
        and (history.requires_grad(out) or op.derivatives.record(args, kwargs))
    ):
        raise RuntimeError(
            f"{op.name}(): out= does not support automatic differentiation, but an argument requires grad. "
            "Leave out= away, or call it under no_grad()."
        )
    run(op, args, kwargs)
    history.bump_version(out)
    return out


def run(op: Primitive, args: Args, kwargs: Kwargs) -> Any:
    """The part below autograd: hand the call to the innermost mode, or if there is none, to the kernel."""
    if modes := state.modes:
        with using(modes=modes[:-1]):
            return modes[-1].run(op, args, kwargs)
    try:
        if settings.cuda_in_use and (where := _common_device(op, [*args, *kwargs.values()])) is not CPU:
            with backend.cupy().cuda.Device(where.index):
                return QUIET.copy().run(op.kernel, *args, **kwargs)
        return QUIET.copy().run(op.kernel, *args, **kwargs)
    except MemoryError as error:
        raise RuntimeError(f"{op.name}() can't allocate memory: {error}") from None


class Mode:
    """Sees every primitive that this thread runs inside `with mode:`, those of backward included.

    Like PyTorch's `TorchDispatchMode`. Override `run`; while it runs, this mode is off.
    """

    def run(self, op: Primitive, args: Args, kwargs: Kwargs) -> Any:
        """Return the op's result. `super().run(op, args, kwargs)` computes it."""
        return run(op, args, kwargs)

    def meet_function(self, function: type) -> None:
        """A custom `autograd.Function` is about to run. `run` will see only the primitives inside it."""

    def __enter__(self) -> Self:
        state.modes += (self,)
        return self

    def __exit__(self, *exception: Any) -> None:
        state.modes = tuple(mode for mode in state.modes if mode is not self)


def flattened(arguments: Sequence[Any]) -> list[Any]:
    """A call's arguments, with the items of lists and tuples in their place."""
    return [
        item
        for each in arguments
        for item in (flattened(each) if isinstance(each, (list, tuple)) else (each,))
    ]


def _common_device(op: Primitive, arguments: Sequence[Any]) -> device:
    """The device to run on. A 0-d CPU tensor is like a number, and may join tensors on any."""
    found: list[device] = []
    for each in flattened(arguments):
        if isinstance(each, TensorBase) and (each._shape or each._device is not CPU):
            found.append(each._device)
        elif isinstance(each, device):
            found.append(each)
    for other in found:
        if other is not found[0] and not op.any_device:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {op.name}() got both {found[0]} and "
                f"{other}. Move the model and its inputs to one of them with .to(device)."
            )
    return next((where for where in found if where is not CPU), CPU)


def _keep_subclass(args: Args, results: Sequence[Any]) -> None:
    """Ops on a subclass of Tensor return that subclass, unless it opts out as Parameter does."""
    subclass = next((type(each) for each in flattened(args) if getattr(each, "_ops_keep_class", False)), None)
    for each in results:
        if subclass is not None and type(each) is tensor_class():
            each.__class__ = subclass


def _is_tensor_type(annotation: object) -> bool:
    return getattr(annotation, "__name__", annotation) == "Tensor"


def _not_a_tensor(op_name: str, name: str, value: object) -> TypeError:
    return TypeError(
        f"{op_name}(): argument '{name}' must be Tensor, not {type(value).__name__}. "
        "Make one with tensor() or from_numpy()."
    )


def _respell(kwargs: Kwargs) -> None:
    for spelling in kwargs.keys() & _OTHER_SPELLINGS.keys():
        kwargs[_OTHER_SPELLINGS[spelling]] = kwargs.pop(spelling)


def composite(function: F) -> F:
    """Give a composite a primitive's manners: tensor arguments that are checked, and NumPy's keywords."""
    parameters = [item for item in function.__annotations__.items() if item[0] != "return"]
    checked = [(position, name) for position, (name, kind) in enumerate(parameters) if _is_tensor_type(kind)]

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        for position, name in checked:
            if position < len(args) and not isinstance(args[position], TensorBase):
                raise _not_a_tensor(function.__name__, name, args[position])
        if kwargs:
            _respell(kwargs)
        return function(*args, **kwargs)

    return cast(F, call)


def inplace(op: F) -> F:
    """The in-place form of an op that takes `out`: the same kernel, writing into the first argument."""

    @functools.wraps(op)
    def call(*args: Any, **kwargs: Any) -> Any:
        return op(*args, **kwargs, out=IN_PLACE)

    call.__name__ = call.__qualname__ = f"{op.__name__.lstrip('_')}_"
    return cast(F, call)
