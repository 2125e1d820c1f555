"""The norms' tensors as arrays of four axes (see `nn/functional/standardize.py`), and back."""

from __future__ import annotations

from typing import Any

from minitorch import Tensor
from minitorch.core.backend import Array, widened
from minitorch.core.tensor_base import wrap
from minitorch.nn.functional.standardize import Sets
from minitorch.ops.layouts import format_strides

OFF_CENTRE = 16  # standard deviations: the rounding error of a mean this large would show in the result


def has_elements(first: Tensor, *others: Any) -> bool:
    return 0 not in first._shape


def as_sets(tensor: Tensor, sets: Sets) -> Array:
    return widened(tensor._array).reshape(sets.shape)


def as_parameter(parameter: Tensor | None, like: Array, sets: Sets) -> Array:
    if parameter is None:
        return None
    return parameter._array.astype(like.dtype, copy=False).reshape(sets.parameter_shape)


def as_result(array: Array, input: Tensor, sets: Sets) -> Tensor:
    shape = input._shape
    return wrap(array.reshape(shape), input.dtype, format_strides(sets.layout, shape, input._strides))


def scale_and_shift(input: Tensor, scale: Tensor, shift: Tensor, sets: Sets, centre: Tensor | None) -> Tensor:
    """Both steps in one buffer."""
    result = widened(input._array) * scale._array
    result += shift._array if centre is None else shift._array - widened(centre._array) * scale._array
    return as_result(result, input, sets)
