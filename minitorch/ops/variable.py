"""What a user can ask and tell autograd about one tensor, like PyTorch's `python_variable.cpp`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from minitorch._runtime.hooks import RemovableHandle, add_hook
from minitorch._runtime.warning import warn
from minitorch.core.state import state, using
from minitorch.core.tensor_base import TensorBase, VersionCounter, new_tensor, twin
from minitorch.front_door import composite
from minitorch.tape import history

if TYPE_CHECKING:
    from minitorch._tensor import Tensor


@composite
def requires_grad_(tensor: Tensor, requires_grad: bool = True) -> Tensor:
    """Say whether ops on this leaf are recorded."""
    if not isinstance(requires_grad, bool):
        raise TypeError(f"requires_grad must be a bool, not {type(requires_grad).__name__}")
    if requires_grad and not tensor._dtype.is_inexact:
        raise RuntimeError(
            f"only Tensors of floating point dtype can require gradients, not {tensor.dtype}; write 1.0 for 1"
        )
    if requires_grad and tensor.is_inference() and not state.inference:
        raise RuntimeError("Setting requires_grad=True on inference tensor is not allowed; clone() it first")
    if not requires_grad and tensor._grad_fn is not None:
        raise RuntimeError(
            "you can only change requires_grad flags of leaf variables; use detach() for this one"
        )
    if state.new_leaves is not None and requires_grad and not tensor._requires_grad:
        state.new_leaves.append(tensor)
    tensor._requires_grad = requires_grad
    return tensor


def get_grad(tensor: Tensor) -> Tensor | None:
    """`tensor.grad`."""
    if tensor._grad is None and tensor._grad_fn is not None and not tensor._retains_grad:
        message = (
            "The .grad attribute of a Tensor that is not a leaf stays None, unless you call retain_grad()"
        )
        warn(message)
    return tensor._grad


def set_grad(tensor: Tensor, grad: Tensor | None) -> None:
    """`tensor.grad = grad`."""
    if grad is not None:
        if not isinstance(grad, TensorBase):
            raise TypeError(f"assigned grad expected to be a Tensor or None, not {type(grad).__name__}")
        if grad is tensor:
            raise RuntimeError("can't assign a tensor as its own grad")
        wanted, given = ((each.dtype, each.device, each.shape) for each in (tensor, grad))
        if wanted != given:
            raise RuntimeError(
                f"an assigned grad must have its tensor's type, device and size {wanted}, not {given}"
            )
    tensor._grad = grad


def clear_grads(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    """What `zero_grad` does, in a module or an optimizer."""
    for tensor in tensors:
        if set_to_none:
            tensor._grad = None
        elif tensor._grad is not None:
            history.move_history(tensor._grad, None, 0)
            tensor._grad.detach().zero_()


@composite
def detach(input: Tensor) -> Tensor:
    """The same memory with no history. It shares the version counter, so writing to it is still noticed."""
    result = twin(input)
    result._family = VersionCounter()
    return result


@composite
def detach_(tensor: Tensor) -> Tensor:
    """Drop the history, making this tensor a leaf."""
    if tensor._view is not None:
        raise RuntimeError("Can't detach views in-place; use detach() instead of detach_()")
    history.move_history(tensor, None, 0)
    tensor._family = VersionCounter()
    return tensor


def _forget_cast(tensor: Tensor) -> None:
    """Autocast goes by the version too, so it would go on using its cast of the old values."""
    if state.weight_casts:
        state.weight_casts.pop(id(tensor), None)


@composite
def get_data(tensor: Tensor) -> Tensor:
    """`tensor.data`: like `detach`, but with a counter of its own, so autograd does not see writes to it."""
    _forget_cast(tensor)
    with using(inference=tensor.is_inference()):
        return new_tensor(tensor._storage, tensor._dtype, *tensor._geometry)


def set_data(tensor: Tensor, new: Tensor) -> None:
    """`tensor.data = new`: the same tensor, with the same history, over other memory."""
    if not isinstance(new, TensorBase):
        raise TypeError(f"Variable data has to be a tensor, but got {type(new).__name__}")
    if tensor._requires_grad and not new._dtype.is_inexact:
        raise RuntimeError(
            f"data set to a tensor that requires gradients must be floating point, not {new.dtype}"
        )
    if (tensor._shape, tensor._dtype, tensor._device) != (new._shape, new._dtype, new._device):
        tensor._accumulator = None  # it expects gradients like the old data
    if tensor._grad_fn is None and new._storage is not tensor._storage:
        tensor._view = None
    _forget_cast(tensor)
    tensor._point_at(new._storage, new._dtype, *new._geometry)


@composite
def retain_grad(tensor: Tensor) -> None:
    """Keep the gradient of a tensor that is not a leaf in its `.grad` too."""
    if not history.requires_grad(tensor):
        raise RuntimeError("can't retain_grad on Tensor that has requires_grad=False")
    if not tensor._retains_grad and (node := history.grad_fn(tensor)) is not None:
        tensor._retains_grad = True
        node._retainers = (node._retainers or {}) | {tensor._output_nr: weakref.ref(tensor)}


def _check_hookable(tensor: Tensor) -> None:
    if not history.requires_grad(tensor):
        raise RuntimeError("cannot register a hook on a tensor that doesn't require gradient")


@composite
def register_hook(tensor: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Call `hook(grad)` when this tensor's gradient is complete. It may return a replacement."""
    _check_hookable(tensor)
    if (node := history.grad_fn(tensor)) is not None:
        node._tensor_hooks = node._tensor_hooks or {}
        return add_hook(node._tensor_hooks.setdefault(tensor._output_nr, {}), hook)
    tensor._hooks = tensor._hooks or {}
    return add_hook(tensor._hooks, hook)


@composite
def register_post_accumulate_grad_hook(tensor: Tensor, hook: Callable[[Tensor], Any]) -> RemovableHandle:
    """Call `hook(tensor)` after this leaf's `.grad` has been updated."""
    _check_hookable(tensor)
    if history.grad_fn(tensor) is not None:
        raise RuntimeError("post accumulate grad hooks cannot be registered on non-leaf tensors")
    tensor._post_accumulate_hooks = tensor._post_accumulate_hooks or {}
    return add_hook(tensor._post_accumulate_hooks, hook)
