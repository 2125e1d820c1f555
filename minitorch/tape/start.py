"""The two ways to start the engine, `backward` and `grad`, like those in `torch/autograd/__init__.py`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from minitorch.core.tensor_base import TensorBase
from minitorch.runtime import allocator
from minitorch.tape.engine import BackwardPass, GraphRoot
from minitorch.tape.history import gradient_edge, requires_grad
from minitorch.tape.node import Edge

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

Tensors: TypeAlias = "Tensor | Iterable[Tensor]"
MaybeTensors: TypeAlias = "Tensor | Iterable[Tensor | None] | None"


def _as_list(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, TensorBase) else list(tensors)


def _seed(output: Tensor, given: Tensor | None) -> Tensor:
    """The gradient that the pass starts from: for a loss, d loss / d loss = 1."""
    if given is None:
        if output.numel() != 1:
            raise RuntimeError(
                "grad can be implicitly created only for scalar outputs, and this has shape "
                f"{list(output.shape)}; "
                "reduce it with .sum() or .mean(), or pass a gradient of that shape"
            )
        return output.new_ones(output.shape)
    if not isinstance(given, TensorBase):
        raise TypeError(f"gradients can be either Tensors or None, but got {type(given).__name__}")
    if given.shape != output.shape:
        raise RuntimeError(
            f"Mismatch in shape: the gradient has shape {list(given.shape)} and its output "
            f"{list(output.shape)}"
        )
    return given


def _root(outputs: Tensors, grads: MaybeTensors) -> GraphRoot:
    allocator.keep_freed_memory()
    tensors = _as_list(outputs)
    seeds = [None] * len(tensors) if grads is None else _as_list(grads)
    if len(seeds) != len(tensors):
        raise RuntimeError(f"got {len(tensors)} tensors and {len(seeds)} gradients; pass one for each")
    edges = [gradient_edge(tensor) for tensor in tensors]
    for position, (node, _) in enumerate(edges):
        if node is None:
            raise RuntimeError(
                f"element {position} of tensors does not require grad and does not have a grad_fn: no input "
                "had requires_grad=True, or no_grad(), detach(), argmax() or a new tensor() cut the graph"
            )
    return GraphRoot(edges, [_seed(tensor, seed) for tensor, seed in zip(tensors, seeds)])


def _target_edges(inputs: list[Tensor]) -> list[Edge]:
    if not inputs:
        raise RuntimeError("`inputs` cannot be empty; name the tensors whose gradients you want")
    if not all(requires_grad(tensor) for tensor in inputs):
        raise RuntimeError(
            "One of the differentiated Tensors does not require grad; call requires_grad_() before using it"
        )
    return [gradient_edge(tensor) for tensor in inputs]


def backward(
    tensors: Tensors,
    grad_tensors: MaybeTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: MaybeTensors = None,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to the `.grad` of every leaf that they depend on, or only of `inputs`."""
    root, targets = _root(tensors, grad_variables if grad_tensors is None else grad_tensors), None
    if inputs is not None:
        inputs = _as_list(inputs)
        targets = [node for node, _ in _target_edges(inputs) if node is not None]
        for tensor in inputs:
            tensor.retain_grad()
    BackwardPass(root, create_graph if retain_graph is None else retain_graph, targets).run(create_graph)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: MaybeTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """Return the gradient of `outputs` with respect to each of `inputs`, and leave every `.grad` alone.

    With `is_grads_batched`, each of `grad_outputs` and of the results has one more dimension, in front.
    """
    if not only_inputs:
        raise NotImplementedError("only_inputs=False is not supported; use backward()")
    if is_grads_batched:
        from minitorch.func.jacobians import for_each_row  # which is built on this function

        options = retain_graph, create_graph, only_inputs, allow_unused, False, materialize_grads
        rows = [] if grad_outputs is None else _as_list(grad_outputs)
        return for_each_row(lambda seeds: grad(outputs, inputs, seeds, *options), rows)
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads=True allows unused inputs, so allow_unused cannot be False")
    tensors, root = _as_list(inputs), _root(outputs, grad_outputs)
    edges = _target_edges(tensors)
    targets = [node for node, _ in edges if node is not None]
    run = BackwardPass(root, create_graph if retain_graph is None else retain_graph, targets, capture=True)
    run.run(create_graph)

    results = []
    for position, (tensor, (node, output_nr)) in enumerate(zip(tensors, edges)):
        captured = None if node is None else run.captured[node]
        found = None if captured is None else captured[output_nr]
        if found is None and materialize_grads:
            found = tensor.new_zeros(tensor.shape, requires_grad=create_graph)
        if found is None and not allow_unused:
            raise RuntimeError(
                f"The differentiated Tensor at index {position} appears to not have been used in the graph. "
                "Set allow_unused=True to get None for it."
            )
        results.append(found)
    return tuple(results)
