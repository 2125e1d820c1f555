"""Derivatives of functions rather than of tensors, like `torch.autograd.functional`.

Backward computes one thing, a vector times the Jacobian. Everything here is that, used once or twice.
Inputs and outputs may each be one tensor or a tuple, and the results are nested to match.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import minitorch
from minitorch._tensor import Tensor
from minitorch.autograd.grad_mode import enable_grad
from minitorch.autograd.gradients import grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Func = Callable[..., Any]


def _tensors(values: Any, role: str) -> tuple[Tensor, ...]:
    found = values if isinstance(values, tuple) else (values,)
    if not all(isinstance(each, Tensor) for each in found):
        raise TypeError(f"the {role} must be a Tensor or a tuple of Tensors, not {type(values).__name__}")
    return found


def _nested_like(model: Any, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(model, tuple) else values[0]


def _finished(model: Any, values: Sequence[Tensor], create_graph: bool) -> Any:
    return _nested_like(model, [each if create_graph else each.detach() for each in values])


def _evaluate(func: Func, inputs: Any, create_graph: bool) -> tuple[list[Tensor], Any]:
    """Call `func` on stand-ins for the inputs, so that one tensor passed twice is still two variables."""
    variables = [
        each.view_as(each) if create_graph and each.requires_grad else each.detach().requires_grad_()
        for each in _tensors(inputs, "inputs")
    ]
    return variables, func(*variables)


def _vectors(v: Any, like: Sequence[Tensor]) -> Sequence[Tensor]:
    if v is None and len(like) == 1 and like[0].numel() == 1:
        return [minitorch.ones_like(like[0])]
    shapes = [each.shape for each in like]
    if v is None or [each.shape for each in _tensors(v, "vector v")] != shapes:
        raise RuntimeError(
            f"v has an invalid size: it must hold tensors of shapes {[list(s) for s in shapes]}"
        )
    return _tensors(v, "vector v")


def _pull_back(
    outputs: Sequence[Tensor],
    variables: Sequence[Tensor],
    v: Sequence[Tensor],
    create_graph: bool,
    strict: bool,
) -> list[Tensor]:
    """`v` times the Jacobian, with zeros where nothing depends on a variable."""
    live = [(output, seed) for output, seed in zip(outputs, v) if output.requires_grad]
    found: Sequence[Tensor | None] = [None] * len(variables)
    if live:
        roots, seeds = zip(*live)
        found = grad(roots, variables, seeds, retain_graph=True, create_graph=create_graph, allow_unused=True)
    if strict and (len(live) < len(outputs) or any(each is None for each in found)):
        raise RuntimeError(
            "an output of the function is independent of an input, which strict=True does not allow"
        )
    return [
        minitorch.zeros_like(variable) if each is None else each for each, variable in zip(found, variables)
    ]


@enable_grad()
def vjp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """`func(*inputs)`, and the vector `v` times its Jacobian."""
    variables, returned = _evaluate(func, inputs, create_graph)
    outputs = _tensors(returned, "outputs")
    product = _pull_back(outputs, variables, _vectors(v, outputs), create_graph, strict)
    return _finished(returned, outputs, create_graph), _finished(inputs, product, create_graph)


@enable_grad()
def jvp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """`func(*inputs)`, and its Jacobian times the vector `v`.

    `u @ J` is linear in `u`, and its own Jacobian is `J.T`. So a second backward gives `J @ v`.
    """
    variables, returned = _evaluate(func, inputs, create_graph)
    outputs = _tensors(returned, "outputs")
    u = [minitorch.zeros_like(each, requires_grad=True) for each in outputs]
    pulled = _pull_back(outputs, variables, u, True, strict)
    product = _pull_back(pulled, u, _vectors(v, variables), create_graph, strict)
    return _finished(returned, outputs, create_graph), _finished(returned, product, create_graph)


@enable_grad()
def jacobian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """`J[o][i]`, the derivative of output `o` by input `i`.

    Each row costs one backward, unless `vectorize` has `vmap` do them all in one.
    """
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f'strategy must be "reverse-mode" or "forward-mode", not {strategy!r}')
    if vectorize and strict:
        raise RuntimeError("strict=True and vectorize=True are not supported together; leave one away")
    variables, returned = _evaluate(func, inputs, create_graph)

    def row(output: Tensor, v: Tensor) -> list[Tensor]:
        return _pull_back([output], variables, [v], create_graph, strict)

    blocks = []
    for output in _tensors(returned, "outputs"):
        if not output.numel():
            by_input = [variable.new_zeros(0) for variable in variables]
        elif vectorize:
            identity = minitorch.eye(output.numel(), dtype=output.dtype, device=output.device)
            by_input = minitorch.vmap(row, in_dims=(None, 0))(output.reshape(-1), identity)
        else:
            rows = [row(each, minitorch.ones_like(each)) for each in output.reshape(-1)]
            by_input = [minitorch.stack(column) for column in zip(*rows)]
        shaped = [
            block.reshape(output.shape + variable.shape) for block, variable in zip(by_input, variables)
        ]
        blocks.append(_finished(inputs, shaped, create_graph))
    return _nested_like(returned, blocks)


def _gradient_of(func: Func, inputs: Any, strict: bool, values: list[Tensor]) -> Func:
    """The function that gives the gradient of a scalar function, and appends its value to `values`."""

    def gradient(*variables: Tensor) -> Any:
        value = func(*variables)
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise RuntimeError(
                "a Hessian needs a function that returns a single Tensor with a single element"
            )
        values.append(value)
        return _nested_like(
            inputs, _pull_back([value], variables, [minitorch.ones_like(value)], True, strict)
        )

    return gradient


def hessian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a scalar function: the Jacobian of its gradient."""
    return jacobian(
        _gradient_of(func, inputs, strict, []),
        inputs,
        create_graph,
        strict,
        vectorize,
        outer_jacobian_strategy,
    )


def vhp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The value of a scalar function, and the vector `v` times its Hessian."""
    values: list[Tensor] = []
    _, product = vjp(_gradient_of(func, inputs, strict, values), inputs, v, create_graph, strict)
    return _finished(None, values, create_graph), product


def hvp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The value of a scalar function, and its Hessian times the vector `v`."""
    values: list[Tensor] = []
    _, product = jvp(_gradient_of(func, inputs, strict, values), inputs, v, create_graph, strict)
    return _finished(None, values, create_graph), product
