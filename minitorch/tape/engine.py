"""Backward: playing the tape in reverse, like PyTorch's `torch/csrc/autograd/engine.cpp`.

A tensor that was used twice gets two gradients, and its node must wait for both. Following every path by
recursion would be right too, but a chain of n such diamonds has 2**n paths:

          +-> b -+
    loss -+      +-> a        `a` has two consumers, and runs once, after `b` and `c`
          +-> c -+

So the engine first counts each node's consumers, and then runs a node when its count reaches zero.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING

from minitorch._runtime.blame import point_at_forward
from minitorch.core.state import settings, state, using
from minitorch.tape import checks
from minitorch.tape.node import Edge, Grads, Node, accumulate, name_of

if TYPE_CHECKING:
    from minitorch._tensor import Tensor


class GraphRoot(Node):
    """The node that starts a pass, by handing the given gradients to the tensors it starts from."""

    def __init__(self, edges: Sequence[Edge], grads: Grads) -> None:
        super().__init__(edges)
        self._grads = grads

    def _backward(self, grads: Grads, needs: Sequence[bool]) -> Grads:
        return self._grads


def count_consumers(root: Node) -> dict[Node, int]:
    """For every node that `root` reaches, the number of edges that lead to it. The root's is 0.

    Graphs can be deeper than Python's stack, so this must not recurse.
    """
    consumers, unvisited = {root: 0}, [root]
    while unvisited:
        for child, _ in unvisited.pop()._edges:
            if child in consumers:
                consumers[child] += 1
            elif child is not None:
                consumers[child] = 1
                unvisited.append(child)
    return consumers


def ancestors(targets: Collection[Node], nodes: Collection[Node]) -> set[Node]:
    """Those of `nodes` from which edges lead to a target: all that must run to find its gradient."""
    parents: dict[Node | None, list[Node]] = {}
    for node in nodes:
        for child, _ in node._edges:
            parents.setdefault(child, []).append(node)
    found: set[Node] = set()
    unvisited = list(targets)
    while unvisited:
        new = set(parents.get(unvisited.pop(), ())) - found
        found |= new
        unvisited += new
    return found


class BackwardPass:
    """One call of `backward()` or `grad()`.

    With `targets`, only the nodes that lead to them run. With `capture` as well, their gradients are
    kept in `captured` and not added to any `.grad`.
    """

    def __init__(
        self, root: Node, retain_graph: bool, targets: Collection[Node] | None = None, capture: bool = False
    ) -> None:
        self.root = root
        self.retain_graph = retain_graph
        self.consumers = count_consumers(root)  # those that have not run yet
        self.waiting: dict[Node, list[Tensor | None]] = {}  # the sums so far, for each output of a node
        self.running: Node | None = None
        self.captured: dict[Node, Grads | None] = dict.fromkeys(targets) if targets and capture else {}
        self.on_finish: list[Callable[[], None]] = []
        self.outer = state.backward_pass  # the pass whose node started this one, if any
        self.to_run: Collection[Node | None] = self.consumers
        self.to_reach: Collection[Node | None] = self.consumers
        if targets is not None:
            above = ancestors(targets, self.consumers)
            self.to_reach = above | set(targets)
            self.to_run = above if capture else self.to_reach

    def run(self, create_graph: bool) -> None:
        """Run the pass. With `create_graph` its ops are recorded like any others, so they have gradients."""
        with using(grad_enabled=create_graph, backward_pass=self):
            self.play()
            for callback in self.on_finish:
                callback()

    def play(self) -> None:
        """Call `step` once for each node, after all its consumers, and `deliver` the gradients it returns.

        Of the nodes that are ready, the one with the highest `_position` goes first, and of equals the one
        that was ready first. An edge whose node is not in `to_reach` (as None never is) is passed over.
        `step` returns a gradient for each of `node._edges`. A None is not delivered, but its edge counts.
        """
        arrival = itertools.count()
        ready = [(0, next(arrival), self.root)]
        while ready:
            node = heapq.heappop(ready)[-1]
            for (child, output_nr), grad in zip(node._edges, self.step(node)):
                if child is None or child not in self.to_reach:
                    continue
                if grad is not None:
                    self.deliver(grad, child, output_nr)
                self.consumers[child] -= 1
                if self.consumers[child] == 0:
                    heapq.heappush(ready, (-child._position, next(arrival), child))
            grad = None  # let go of the last gradient, or a leaf would think it shared and copy it

    def deliver(self, grad: Tensor, node: Node, output_nr: int) -> None:
        """Add a gradient to those that wait for `node`.

        `waiting[node]` has a sum for each of `node._outputs`, None until a gradient comes. Others may hold
        the same tensor, so it is never added to in place.
        """
        if (sums := self.waiting.get(node)) is None:
            sums = self.waiting[node] = [None] * len(node._outputs)
        so_far = sums[output_nr]
        sums[output_nr] = grad if so_far is None else so_far + grad

    def step(self, node: Node) -> Grads:
        """Run one node and its hooks on the gradients that wait for it. Return one for each edge."""
        self.running = node
        grads: Grads = self.waiting.pop(node) if node in self.waiting else [None] * len(node._outputs)
        if node not in self.to_run:  # the end of the road for `grad()`
            self.captured[node] = _run_tensor_hooks(node, grads)
            return ()
        if node in self.captured:
            self.captured[node] = grads

        if node._tensor_hooks or node._retainers or not node._edges:  # a leaf keeps its own hooks
            grads = _run_tensor_hooks(node, grads)
        if node._pre_hooks:
            for hook in list(node._pre_hooks.values()):
                grads = checks.hook_results(hook(tuple(grads)), grads)
        needs = []
        for child, _ in node._edges:
            needs.append(child in self.to_reach)
        try:
            results = checks.fit_to_inputs(node, node._backward(grads, needs), needs)
            if settings.check_nan and node is not self.root:
                checks.refuse_nan(node, results)
        except Exception as error:
            point_at_forward(name_of(node), node._forward_stack, error)
            raise
        if not self.retain_graph:
            node._release()
        if node._post_hooks:
            for hook in list(node._post_hooks.values()):
                results = checks.hook_results(hook(tuple(results), tuple(grads)), results)
        return results


def _run_tensor_hooks(node: Node, grads: Grads) -> Grads:
    """Serve `register_hook` and `retain_grad` for the tensors that `node` made."""
    grads = list(grads)
    for output_nr in range(len(grads)):
        for hook in list((node._hooks_of(output_nr) or {}).values()):
            grads[output_nr] = checks.hook_result(hook(grads[output_nr]), grads[output_nr])
    for output_nr, reference in (node._retainers or {}).items():
        tensor, grad = reference(), grads[output_nr]
        if tensor is not None and grad is not None:
            accumulate(tensor, grad, in_place=False)
    return grads
