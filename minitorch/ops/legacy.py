"""The constructors from before dtypes were arguments: `Tensor(2, 3)`, `LongTensor([1])`, `x.new()`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minitorch.core import dtypes
from minitorch.core.devices import DeviceLike
from minitorch.core.size import Size
from minitorch.core.state import settings
from minitorch.core.tensor_base import TensorBase
from minitorch.ops.construction import as_tensor
from minitorch.ops.creation import empty

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

__all__ = [
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
]


def construct(args: tuple[Any, ...], dtype: dtypes.dtype, device: DeviceLike | None) -> Tensor:
    """Integers are a shape, to be left uninitialised. Anything else is data."""
    if all(isinstance(arg, (int, np.integer, Size)) for arg in args):
        return empty(*args or (0,), dtype=dtype, device=device)
    if len(args) > 1 or isinstance(args[0], float):
        raise TypeError(f"new(): data must be a sequence or a shape, not {args}; for a number use tensor()")
    data: Any = args[0]
    if isinstance(data, TensorBase) and data.dtype is not dtype:
        raise TypeError(f"expected a tensor of {dtype}, but got {data.dtype}; convert it with .to()")
    return (
        as_tensor(data, dtype, device)[...]
        if isinstance(data, TensorBase)
        else as_tensor(data, dtype, device)
    )


class tensortype(type):
    """A dtype and a kind of device together, such as `cuda.FloatTensor`. Call it, or use it in `isinstance`."""

    def __new__(cls, dtype: dtypes.dtype, device_type: str = "cpu") -> tensortype:
        return super().__new__(cls, f"{dtype.legacy_name}Tensor", (), {})

    def __init__(cls, dtype: dtypes.dtype, device_type: str = "cpu") -> None:
        cls.dtype, cls.is_cuda, cls._device_type = dtype, device_type == "cuda", device_type

    def __call__(cls, *args: Any, device: DeviceLike | None = None) -> Tensor:
        return construct(args, cls.dtype, cls._device_type if device is None else device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, TensorBase) and (value.dtype, value.is_cuda) == (cls.dtype, cls.is_cuda)

    def _name(cls) -> str:
        return f"{settings.package_name}.{'cuda.' * cls.is_cuda}{cls.__name__}"

    def __repr__(cls) -> str:
        return f"<class '{cls._name()}'>"


BoolTensor = tensortype(dtypes.bool_)
ByteTensor = tensortype(dtypes.uint8)
CharTensor = tensortype(dtypes.int8)
ShortTensor = tensortype(dtypes.int16)
IntTensor = tensortype(dtypes.int32)
LongTensor = tensortype(dtypes.int64)
HalfTensor = tensortype(dtypes.float16)
FloatTensor = tensortype(dtypes.float32)
DoubleTensor = tensortype(dtypes.float64)


def new(input: Tensor, *args: Any, device: DeviceLike | None = None) -> Tensor:
    """The legacy constructor of this tensor's dtype and device."""
    return construct(args, input.dtype, input.device if device is None else device)


def type_(input: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The name of the legacy type; or, given a dtype, such a type or its name, the tensor converted."""
    if dtype is None:
        return tensortype(input.dtype, input.device.type)._name()
    if isinstance(dtype, str):
        known = (tensortype(each, kind) for each in dtypes.BY_NAME.values() for kind in ("cpu", "cuda"))
        wanted = next(
            (each for each in known if each._name().partition(".")[2] == dtype.partition(".")[2]), None
        )
        if wanted is None:
            raise ValueError(f"invalid type: {dtype!r}; pass a dtype such as {dtypes.float32}")
        dtype = wanted
    if isinstance(dtype, tensortype):
        return input.to(input.device if dtype.is_cuda == input.is_cuda else dtype._device_type, dtype.dtype)
    return input.to("cpu", dtypes.get_default_dtype()) if dtype is type(input) else input.to(dtype=dtype)
