"""From derivative formulas to nodes. PyTorch generates its nodes from `derivatives.yaml` in the same way.

A formula is a function from the gradient of an op's result to the gradient of one input. The names of
its other parameters say what the node must save for it:

    lambda grad, other: grad * other            the op's argument `other`
    lambda grad, result: grad * result          the op's output
    lambda grad, input_shape: grad.view(...)    only a fact about `input`, so its memory can be freed

A formula whose first parameter is `grads` gets a list, one for each output. One with a parameter `needs`
is *joint*: it is called once, is told which gradients are wanted, and returns them all.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from minitorch.core.state import state
from minitorch.core.tensor_base import TensorBase, is_tensor
from minitorch.tape.history import gradient_edge, requires_grad
from minitorch.tape.node import NO_EDGE, Edge, Grads, Node
from minitorch.tape.saved import SavedTensor, already_freed

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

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
            return self.function(grad, *[values[name] for name in names])
        return self.function(grad, values[names[0]]) if names else self.function(grad)  # the same, quicker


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
        self.position = {name: index for index, name in enumerate(self.parameters)}
        self.input_positions = [self.position[name] for name in formulas]
        self.joint = next((formula for formula in self.formulas.values() if formula.is_joint), None)
        self.plans: dict[tuple[bool, ...], Plan] = {}
        Plan(self, (True,) * len(formulas))  # a misspelt name fails now, not in someone's backward

    def record(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], in_place: bool = False
    ) -> FormulaNode | None:
        """Before the kernel runs: make the node and save the inputs, if any input requires grad."""
        edges: list[Edge] = []
        wanted: tuple[bool, ...] = ()
        for position in self.input_positions:
            argument: Tensor | Sequence[Any] | None = args[position]
            if isinstance(argument, TensorBase) and requires_grad(argument):
                edges.append(gradient_edge(argument))
                wanted += (True,)
            elif isinstance(argument, (list, tuple)):
                edges += [gradient_edge(each) if is_tensor(each) else NO_EDGE for each in argument]
                wanted += (any(is_tensor(each) and requires_grad(each) for each in argument),)
            else:
                edges.append(NO_EDGE)
                wanted += (False,)
        if True not in wanted or state.inference:
            return None

        plan = self.plans.get(wanted) or self.plans.setdefault(wanted, Plan(self, wanted))
        node = FormulaNode(edges)
        node._derivatives, node._plan, node._holds_tensors = self, plan, False
        node._saved = saved = {}
        for name, position, keyword, default, fact, is_operand in plan.arguments:
            value: Tensor | Sequence[Any] | float | None
            value = args[position] if position < len(args) else kwargs.get(keyword, default)
            if fact is not None:
                saved[name] = _each_tensor(fact, value)
            elif isinstance(value, TensorBase):
                # An in-place op is about to overwrite its first argument.
                saved[name] = SavedTensor(value.clone() if in_place and position == 0 else value)
                node._holds_tensors = True
            elif isinstance(value, (list, tuple)) and any(is_tensor(each) for each in value):
                saved[name] = _SavedList(_each_tensor(SavedTensor, value))
                node._holds_tensors = True
            else:
                saved[name] = tuple(value) if isinstance(value, list) else value
                node._holds_tensors |= is_operand
        return node

    @cached_property
    def node_class(self) -> type[FormulaNode]:
        """The class in which users meet the op's nodes, with properties such as `_saved_result`."""

        def probe(saved: str) -> property:
            # None if only the gradient of an input that does not require grad would have needed it.
            return property(lambda node: node._unpack(with_history=True).get(saved))

        names = {name for formula in self.formulas.values() for name in formula.names} - {"needs"}
        probes = {f"_saved_{'self' if saved == 'input' else saved}": probe(saved) for saved in names}
        return type(self.node_name, (FormulaNode,), probes)


class _Argument(NamedTuple):
    """An argument of an op, or a fact about one, that a formula asks for by `name`."""

    name: str
    position: int
    keyword: str
    default: Any
    fact: Callable[[Any], Any] | None
    is_operand: bool  # a number in its place counts as a saved tensor, since torch makes it one


class Plan:
    """What a node must save, given which inputs require grad. `x * 2` need not keep `x`."""

    def __init__(self, derivatives: Derivatives, wanted: tuple[bool, ...]) -> None:
        formulas = [formula for formula, keep in zip(derivatives.formulas.values(), wanted) if keep]
        formulas = [derivatives.joint] if derivatives.joint else formulas
        names = dict.fromkeys(name for formula in formulas for name in formula.names if name != "needs")
        self.outputs = [(name, index) for index, name in enumerate(derivatives.outputs) if name in names]
        self.arguments: list[_Argument] = []
        for name in names:
            if name not in derivatives.outputs:
                source, _, fact = (name, "", "") if name in derivatives.parameters else name.rpartition("_")
                if source not in derivatives.parameters or (fact and fact not in _FACTS):
                    raise TypeError(f"a formula asks for {name!r}, which is no argument or output of its op")
                parameter, position = derivatives.parameters[source], derivatives.position[source]
                is_operand = parameter.annotation == "Operand"
                self.arguments.append(
                    _Argument(name, position, source, parameter.default, _FACTS.get(fact), is_operand)
                )


class FormulaNode(Node):
    """The node of a primitive."""

    __slots__ = ("_derivatives", "_plan", "_saved", "_holds_tensors")
    _derivatives: Derivatives
    _plan: Plan
    _saved: dict[str, Any] | None
    _holds_tensors: bool

    def _save_outputs(self, outputs: Sequence[Tensor]) -> None:
        """After the kernel has run."""
        assert self._saved is not None
        for name, index in self._plan.outputs:
            self._saved[name] = SavedTensor(outputs[index], is_output=index < len(self._outputs))
            self._holds_tensors = True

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
        if grads[0] is None and all(grad is None for grad in grads):
            return [None] * len(needs)
        derivatives = self._derivatives
        if joint := derivatives.joint:
            return list(joint.apply(grads, values | {"needs": tuple(needs)}))
        results: list[Tensor | None] = []
        for formula in derivatives.formulas.values():
            results.append(formula.apply(grads, values) if needs[len(results)] else None)
        return results

    def _release(self) -> None:
        if self._holds_tensors:
            self._saved = None

    def _shown(self) -> Node:
        # As in torch, a node gets a class such as MulBackward0 only when someone looks at it. Until then
        # the engine meets a single class, and Python finds attributes faster if the class does not vary.
        self.__class__ = self._derivatives.node_class
        return self


class _SavedList(list[SavedTensor | None]):
    """The tensors of a list argument, such as the indices of `x[i, :, j]`."""

    def unpack(self, owner: Node, with_history: bool) -> list[Tensor | None]:
        return [None if each is None else each.unpack(owner, with_history) for each in self]


_PACKED = (SavedTensor, _SavedList)


def _each_tensor(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_each_tensor(function, each) for each in value]
    return function(value) if is_tensor(value) else None
