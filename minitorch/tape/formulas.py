"""From derivative formulas to nodes. PyTorch generates its nodes from `derivatives.yaml` in the same way.

A formula is a function from the gradient of an op's result to the gradient of one input. The names of
its other parameters say what the node must save for it:

    lambda grad, other: grad * other            the op's argument `other`
    lambda grad, result: grad * result          the op's output
    lambda grad, input_shape: grad.view(...)    only a fact about `input`, so its memory can be freed

A formula whose first parameter is `grads` gets a list, one for each output. One with a parameter `needs`
is *joint*: it is called once, is told which gradients are wanted, and returns them all.

No formula needs to know about complex numbers, unless its op, like `abs`, is not a plain function of z.
For w = f(z), the gradient that tells z which way is uphill is `grad * conj(f'(z))`. That is
`conj(conj(grad) * f'(z))`, so `Derivatives.backward` conjugates what goes into a formula and what comes out.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from minitorch._runtime.forking import cached_property
from minitorch.core.arguments import LISTS, Args, Kwargs
from minitorch.core.dtypes import dtype, float32
from minitorch.core.state import state, using
from minitorch.core.storage import public
from minitorch.core.tensor_base import TensorBase, is_tensor
from minitorch.overrides import ordinary_types
from minitorch.tape.history import gradient_edge, requires_grad, set_history
from minitorch.tape.node import NO_EDGE, Edge, Grads, Node, already_freed
from minitorch.tape.saved import SavedTensor

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

TENSORS: Any = TensorBase  # for `isinstance`: every one of them is a `Tensor`
_FACTS = {fact: attrgetter(f"_{fact}") for fact in ("shape", "dtype", "device", "geometry")}


class Formula:
    """The derivative of an op with respect to one input, and the names of what it needs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        first, *self.names = inspect.signature(function).parameters
        self.function = function
        self.takes_all_grads = first == "grads"
        self.is_joint = "needs" in self.names

    def apply(self, grads: Grads, values: Mapping[str, Any]) -> Any:
        """Call the formula with the values that it names."""
        grad, names = grads if self.takes_all_grads else grads[0], self.names
        if len(names) > 1:
            return self.function(grad, *map(values.get, names))
        return self.function(grad, values.get(names[0])) if names else self.function(grad)  # `*` is slow


class Derivatives:
    """All the formulas of one op, matched against its signature."""

    def __init__(
        self,
        node_name: str,
        signature: inspect.Signature,
        formulas: Mapping[str, Callable[..., Any]],
        outputs: Sequence[str],
    ) -> None:
        self.node_name = node_name
        self.parameters = signature.parameters
        self.outputs = outputs
        self.formulas = {name: Formula(function) for name, function in formulas.items()}
        self.input_positions = [list(self.parameters).index(name) for name in formulas]
        self.joint = next((formula for formula in self.formulas.values() if formula.is_joint), None)
        self.plan = cache(partial(Plan, self))  # one for each choice of inputs that require grad
        self.full_plan = self.plan(*[float32] * len(formulas))  # so a misspelt name fails at once

    def record(self, args: Args, kwargs: Kwargs, in_place: bool = False) -> FormulaNode | None:
        """Before the kernel runs: if any input requires grad, make the node and save what it will need."""
        edges: list[Edge] = []  # one for each input, and for a list such as `cat`'s one for each item
        wanted: list[dtype | None] = []  # for each input that requires grad, its dtype
        for position in self.input_positions:
            input = args[position]
            # For a view, ask its base too, which may have begun to require grad since the view was taken.
            if isinstance(input, TENSORS) and (
                input._requires_grad or (input._view and requires_grad(input))
            ):
                edges.append(gradient_edge(input))
                wanted.append(input._dtype)
            elif isinstance(input, LISTS):
                wanted.append(_add_edges(edges, input))
            else:
                edges.append(NO_EDGE)
                wanted.append(None)
        if not any(wanted) or state.inference:
            return None
        node = FormulaNode(edges, self, self.plan(*wanted))
        node._save_inputs(args, kwargs, in_place)
        return node

    def apply(self, grads: Grads, values: Mapping[str, Any], needs: Sequence[bool]) -> Grads:
        """The gradient of each input that `needs` one, given the `values` that the formulas name."""
        if self.joint:
            return list(self.joint.apply(grads, {**values, "needs": tuple(needs)}))
        results = []
        for formula, needed in zip(self.formulas.values(), needs):
            results.append(formula.apply(grads, values) if needed else None)
        return results

    def backward(self, grads: Grads, values: Mapping[str, Any], needs: Sequence[bool]) -> Grads:
        """`apply`, in torch's convention for complex gradients."""
        return _conjugated(self.apply(_conjugated(grads), values, needs))

    @cached_property
    def node_class(self) -> type[FormulaNode]:
        """The class in which users meet the op's nodes, with properties such as `_saved_result`."""

        def probe(saved: str) -> property:
            # None if only the gradient of an input that does not require grad would have needed it.
            return property(lambda node: node._unpack(with_history=True).get(saved))

        names = {name for formula in self.formulas.values() for name in formula.names} - {"needs"}
        probes = {f"_saved_{'self' if saved == 'input' else saved}": probe(saved) for saved in names}
        return type(self.node_name, (FormulaNode,), probes)


def _add_edges(edges: list[Edge], items: Sequence[Any]) -> dtype | None:
    """Add an edge for each item of a list. Return the dtype of one that requires grad, if any does."""
    found = None
    for each in items:
        if isinstance(each, TENSORS) and requires_grad(each):
            edges.append(gradient_edge(each))
            found = each._dtype
        else:
            edges.append(NO_EDGE)
    return found


def _conjugated(grads: Grads) -> Grads:
    for grad in grads:
        if grad is not None and grad._dtype.is_complex:
            return [None if each is None else each.conj_physical() for each in grads]
    return grads


@dataclass(slots=True)
class _Request:
    """An argument of an op, or a fact about one, that a formula asks for by `name`."""

    name: str
    position: int
    keyword: str
    default: Any
    fact: Callable[[Any], Any] | None

    def read(self, args: Args, kwargs: Kwargs) -> Any:
        """Its value in one call."""
        value = args[self.position] if self.position < len(args) else kwargs.get(self.keyword, self.default)
        return value if self.fact is None else _each_tensor(self.fact, value)


class Plan:
    """What a node must save, given which inputs require grad. `x * 2` need not keep `x`."""

    def __init__(self, derivatives: Derivatives, *wanted: dtype | None) -> None:
        formulas = [formula for formula, keep in zip(derivatives.formulas.values(), wanted) if keep]
        formulas = [derivatives.joint] if derivatives.joint else formulas
        names = dict.fromkeys(name for formula in formulas for name in formula.names if name != "needs")
        self.outputs = [(name, index) for index, name in enumerate(derivatives.outputs) if name in names]
        self.requests = [
            _request(name, derivatives.parameters) for name in names if name not in derivatives.outputs
        ]
        self.has_complex_input = any(each and each.is_complex for each in wanted)
        # The 2 of `x * 2` counts as a tensor, since torch makes it one and frees it after backward.
        self.holds_tensors = bool(self.outputs) or any(name in derivatives.formulas for name in names)


def _request(name: str, parameters: Mapping[str, inspect.Parameter]) -> _Request:
    """Read a name such as `other`, which is an argument, or `input_shape`, which is a fact about one."""
    argument, _, fact = (name, "", "") if name in parameters else name.rpartition("_")
    if argument not in parameters or (fact and fact not in _FACTS):
        raise TypeError(f"a formula asks for {name!r}, which is no argument or output of its op")
    position, default = list(parameters).index(argument), parameters[argument].default
    return _Request(name, position, argument, default, _FACTS.get(fact))


class FormulaNode(Node):
    """The node of a primitive."""

    __slots__ = ("_derivatives", "_plan", "_saved", "_holds_tensors", "_is_plain")

    def __init__(self, edges: Sequence[Edge], derivatives: Derivatives, plan: Plan) -> None:
        Node.__init__(self, edges)
        self._derivatives, self._plan = derivatives, plan
        self._saved: dict[str, Any] | None = {}  # None once backward has let go of it
        self._holds_tensors = plan.holds_tensors
        self._is_plain = not plan.has_complex_input  # and it has saved no subclass of Tensor

    def _save_inputs(self, args: Args, kwargs: Kwargs, in_place: bool) -> None:
        """Before the kernel runs."""
        assert self._saved is not None
        for request in self._plan.requests:
            value = request.read(args, kwargs)
            if isinstance(value, TENSORS):
                self._holds_tensors = True
                self._is_plain &= type(value) in ordinary_types
                about_to_change = in_place and request.position == 0
                value = SavedTensor(value.clone() if about_to_change else value)
            elif request.fact is None and isinstance(value, LISTS) and any(map(is_tensor, value)):
                self._holds_tensors, self._is_plain = True, False
                value = _SavedList(map(_saved_if_tensor, value))
            elif isinstance(value, list):
                value = tuple(value)  # the caller may change the list
            self._saved[request.name] = value

    def _link(self, result: Tensor | tuple[Tensor, ...], differentiable: int | None) -> None:
        """After the kernel has run: become the `grad_fn` of the first `differentiable` results."""
        results = result if isinstance(result, tuple) else (result,)
        if results and results[0]._dtype.is_inexact:
            for each in results[:differentiable]:
                set_history(each, self)
            if self._plan.outputs:
                self._save_outputs(results)

    def _save_outputs(self, outputs: Sequence[Tensor]) -> None:
        assert self._saved is not None
        for name, index in self._plan.outputs:
            self._saved[name] = SavedTensor(outputs[index], is_output=index < len(self._outputs))

    def _unpack(self, with_history: bool) -> dict[str, Any]:
        if self._saved is None:
            raise already_freed(self)
        if not self._holds_tensors:
            return self._saved
        values = {}
        for name, value in self._saved.items():
            values[name] = value.unpack(self, with_history) if type(value) in _PACKED else value
        return values

    def _backward(self, grads: Grads, needs: Sequence[bool]) -> Grads:
        values = self._unpack(state.grad_enabled)
        grad = grads[0]
        if self._is_plain and type(grad) is public.tensor and len(grads) == 1 and not grad._dtype.is_complex:
            return self._derivatives.apply(grads, values, needs)
        if all(each is None for each in grads):
            return [None] * len(needs)
        with using(ask_arguments=False):  # a subclass of Tensor has had its say in the forward pass
            return self._derivatives.backward(grads, values, needs)

    def _release(self) -> None:
        if self._holds_tensors:
            self._saved = None

    def _shown(self) -> Node:
        # As in torch, a node gets a class such as MulBackward0 only when someone looks at it. Until then
        # the engine meets a single class, and Python finds attributes faster if the class does not vary.
        self.__class__ = self._derivatives.node_class
        return self


class _SavedList(list[Any]):
    """A list argument that holds tensors, such as the indices of `x[i, :, j]`."""

    def unpack(self, owner: Node, with_history: bool) -> list[Any]:
        return [each.unpack(owner, with_history) if type(each) is SavedTensor else each for each in self]


_PACKED = (SavedTensor, _SavedList)


def _saved_if_tensor(value: Any) -> Any:
    return SavedTensor(value) if is_tensor(value) else value


def _each_tensor(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, TENSORS):
        return function(value)
    return list(map(partial(_each_tensor, function), value)) if isinstance(value, LISTS) else None
