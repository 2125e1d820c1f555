"""The nodes of the backward graph, like PyTorch's `torch::autograd::Node`.

An op that runs on tensors that require grad leaves a node behind. The node turns the gradients of the
op's outputs into those of its inputs, and its *edges* say which nodes get them next:

    y = (x * w).exp()       y.grad_fn = ExpBackward0 -> MulBackward0 -> AccumulateGrad (x)
                                                                     -> AccumulateGrad (w)

Edges only point back, and nothing lists all the nodes, so a graph is freed with the last tensor it made.
"""

from __future__ import annotations

import itertools
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from minitorch._runtime.forking import fork_safe
from minitorch._runtime.hooks import RemovableHandle, add_hook
from minitorch._runtime.ownership import is_sole_owner
from minitorch.core.devices import device
from minitorch.core.dtypes import dtype
from minitorch.core.size import Shape
from minitorch.core.state import settings, state
from minitorch.core.storage import public
from minitorch.core.strides import contiguous_strides, is_dense
from minitorch.core.tensor_base import INFERENCE, alias

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

Edge: TypeAlias = tuple["Node | None", int]  # a node, and which of its op's outputs the gradient is for
Grads: TypeAlias = Sequence["Tensor | None"]  # None stands for zeros that nobody had to compute
Hooks: TypeAlias = dict[int, Callable[..., Any]]
Metadata: TypeAlias = tuple[Shape, dtype, device]

NO_EDGE: Edge = (None, 0)
_sequence_numbers = itertools.count()


class Node:
    """One step of backward. A custom Function's `ctx` is a node too, hence all the underscores."""

    __slots__ = ("_edges", "_position", "_outputs", "__dict__", "__weakref__")

    # Most nodes never get any of these, so they share the defaults.
    _tensor_hooks: dict[int, Hooks] | None = None  # by output
    _retainers: dict[int, weakref.ref[Tensor]] | None = None  # the outputs that called retain_grad()
    _pre_hooks: Hooks | None = None
    _post_hooks: Hooks | None = None
    _forward_stack: traceback.StackSummary | None = None

    def __init__(self, edges: Sequence[Edge]) -> None:
        self._edges = edges
        self._position = next(_sequence_numbers)  # its place on the tape
        self._outputs: list[Metadata] = []  # what the gradient of each output must look like
        if settings.detect_anomaly:
            self._forward_stack = traceback.extract_stack()

    def _backward(self, grads: Grads, needs: Sequence[bool]) -> Grads:
        """From a gradient for each output, compute one for each edge that `needs` it."""
        raise NotImplementedError

    def _release(self) -> None:
        """Let go of the tensors that were saved for backward."""

    def _hooks_of(self, output_nr: int) -> Hooks | None:
        return self._tensor_hooks.get(output_nr) if self._tensor_hooks else None

    def _shown(self) -> Node:
        """This node, ready to be handed to a user."""
        return self

    def name(self) -> str:
        """Such as "MulBackward0"."""
        return name_of(self)

    @property
    def next_functions(self) -> tuple[Edge, ...]:
        """For each input of the op, the node that gets its gradient (or None) and the slot there."""
        return tuple((node and node._shown(), output_nr) for node, output_nr in self._edges)

    def register_prehook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """Call `fn(grad_outputs)` before this node runs. It may return a replacement."""
        if self._pre_hooks is None:
            self._pre_hooks = {}
        return add_hook(self._pre_hooks, fn)

    def register_hook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """Call `fn(grad_inputs, grad_outputs)` after this node runs. It may return new `grad_inputs`."""
        if self._post_hooks is None:
            self._post_hooks = {}
        return add_hook(self._post_hooks, fn)

    def __call__(self, *grads: Tensor | None) -> Any:
        """Run this one step by hand."""
        results = self._backward(grads, [node is not None for node, _ in self._edges])
        return results[0] if len(results) == 1 else tuple(results)

    def __repr__(self) -> str:
        return f"<{name_of(self)} object at {id(self):#x}>"


def name_of(node: Node) -> str:
    """`node.name()`, for the library's own messages."""
    return type(node._shown()).__name__


def already_freed(owner: Node) -> RuntimeError:
    """The error for a node whose saved tensors are gone."""
    return RuntimeError(
        f"Trying to backward through the graph a second time: the first backward freed the tensors that "
        f"{name_of(owner)} saved. Pass retain_graph=True to the first call if you need both. In a "
        "training loop, detach() whatever is carried over from the last step, such as a hidden state."
    )


class AccumulateGrad(Node):
    """Where a path through the graph ends: it adds the gradient to a leaf's `.grad`."""

    def __init__(self, variable: Tensor) -> None:
        super().__init__(())
        self.variable = variable
        self._position = sys.maxsize  # run as soon as possible, so that no gradient waits in memory
        self._outputs.append((variable._shape, variable._dtype, variable._device))

    def _hooks_of(self, output_nr: int) -> Hooks | None:
        return self.variable._hooks  # a leaf keeps its own, since it outlives this node

    def _backward(self, grads: Grads, needs: Sequence[bool]) -> Grads:
        leaf = self.variable
        if grads[0] is not None and leaf._requires_grad:
            # Only a first gradient can be kept, and not one that this node's hooks will be handed later.
            may_keep = leaf._grad is None and not self._post_hooks and _take_if_unshared(grads)
            accumulate(leaf, grads[0], in_place=not state.grad_enabled, may_keep=may_keep)
            for hook in list((leaf._post_accumulate_hooks or {}).values()):
                if hook(leaf) is not None:
                    raise RuntimeError("a post accumulate grad hook should return None; write to .grad")
        return ()


def _take_if_unshared(grads: Grads) -> bool:
    """Whether nothing else holds `grads[0]`. To find out, this swaps it for an alias in the engine's list.

    Often something does: `a + b` sends one tensor to both its inputs, and a hook may have kept it.
    """
    if not isinstance(grads, list) or type(grads[0]) is not public.tensor:  # a caller's tuple, or a subclass
        return False
    if state.grad_enabled or state.dual_levels or grads[0]._counter is INFERENCE:
        return False  # an alias would lose its history, share its tangent or refuse writes
    # The old tensor now dies, and so does the base of a view such as `.t()`, unless others hold them.
    grads[0] = grad = alias(grads[0], *grads[0]._geometry)
    return is_sole_owner(grad)


_accumulating = fork_safe(threading.RLock())  # backward passes in several threads may share a leaf


def accumulate(tensor: Tensor, grad: Tensor, in_place: bool, may_keep: bool = False) -> None:
    """Add to `tensor.grad`. Later gradients are added in place, so the first must be the tensor's own."""
    with _accumulating:
        if tensor._grad is None:
            shape, strides = tensor._shape, tensor._strides  # laid out alike, for the optimizer's sake
            strides = strides if tensor._contiguous or is_dense(shape, strides) else contiguous_strides(shape)
            tensor._grad = grad if may_keep and grad._strides == strides else grad._copy_with_strides(strides)
        elif in_place:
            tensor._grad.add_(grad)
        else:
            tensor._grad = tensor._grad + grad
