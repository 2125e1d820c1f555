"""Weights that are computed from other weights. Mirrors `torch.nn.utils.parametrize`.

To keep a weight symmetric (or positive, or of norm one), train a free tensor and compute the weight
from it. After `register_parametrization(layer, "weight", Symmetric())`, the optimizer sees the free
tensor, and `layer.weight` is a property that calls `Symmetric` on it. The layer's code is unchanged.

A property must live on a class, so the layer is given a subclass of its own, `ParametrizedLinear`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import minitorch
from minitorch import Tensor
from minitorch.nn.modules.container import ModuleDict, ModuleList
from minitorch.nn.modules.convert import AnyModule
from minitorch.nn.modules.module import Module
from minitorch.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

_cache: ContextVar[dict[Module, Tensor] | None] = ContextVar("parametrization cache", default=None)


class ParametrizationList(ModuleList):
    """The functions that compute one tensor, in order, and the free tensors that they start from.

    A function may have a `right_inverse`, which finds the free tensors for a wanted value. If it gives
    one tensor, that is kept as `original`; if several, as `original0`, `original1` and so on.
    """

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        self.unsafe = unsafe
        before = original.data
        free = self._invert(original)
        self.is_tensor = isinstance(free, Tensor)
        if isinstance(free, Tensor):
            self._names = ["original"]
            # The very same object, so that an optimizer which holds it goes on training it.
            _own(self, "original", original)
            self._store([free])
        else:
            self._names = [f"original{i}" for i in range(len(free))]
            for name, tensor in zip(self._names, free):
                trained = isinstance(original, Parameter)
                _own(self, name, Parameter(tensor, original.requires_grad) if trained else tensor)
        if not unsafe:
            try:
                _require_alike(self(), before)
            except Exception:
                original.data = before  # a refused parametrization leaves the weight as it was
                raise

    def forward(self) -> Any:
        values = [getattr(self, name) for name in self._names]
        for function in self:
            values = [function(*values)]
        return values[0]

    def right_inverse(self, value: Tensor) -> None:
        """Set the free tensors so that the computed tensor is `value`."""
        for function in self:
            if not hasattr(function, "right_inverse"):
                raise RuntimeError(f"cannot assign: {function._get_name()} does not have a right_inverse.")
        free = self._invert(value)
        self._store([free] if isinstance(free, Tensor) else free)

    @minitorch.no_grad()
    def _invert(self, value: Any) -> Tensor | Sequence[Tensor]:
        for function in reversed(list(self)):
            with suppress(NotImplementedError):  # which is how a function declines to have an inverse
                value = function.right_inverse(value) if hasattr(function, "right_inverse") else value
        if not isinstance(value, Tensor | Sequence):
            raise ValueError(f"right_inverse must return a Tensor or several, not a {type(value).__name__}.")
        return value

    def _store(self, tensors: Sequence[Tensor]) -> None:
        originals = [getattr(self, name) for name in self._names]
        if [tensor.dtype for tensor in tensors] != [original.dtype for original in originals]:
            raise ValueError("right_inverse must keep the number and the dtypes of the free tensors.")
        for original, tensor in zip(originals, tensors):
            original.data = tensor


def register_parametrization(
    module: AnyModule, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> AnyModule:
    """From now on, compute a parameter or buffer of `module` by calling `parametrization` on it.

    Unless `unsafe`, it is tried once, to check that it keeps the tensor's shape and dtype.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            current = getattr(module, tensor_name)
            _require_alike(parametrization(current), current)
        module.parametrizations[tensor_name].append(parametrization)
        return module
    if module._parameters.get(tensor_name) is None and module._buffers.get(tensor_name) is None:
        raise ValueError(f"{module._get_name()} does not have a parameter or buffer named '{tensor_name}'.")

    functions = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    base = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = functions
    module.__class__ = _class_with_properties(base, module.parametrizations)
    return module


def remove_parametrizations(
    module: AnyModule, tensor_name: str, leave_parametrized: bool = True
) -> AnyModule:
    """Make the tensor a plain one again, with its computed value, or else with that of its free tensor."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{module._get_name()} does not have a parametrization on '{tensor_name}'.")
    functions = module.parametrizations[tensor_name]
    if functions.is_tensor:
        tensor = functions.original
        if leave_parametrized:
            tensor.data = functions().detach()
    elif leave_parametrized:
        tensor = functions()
        tensor = Parameter(tensor, tensor.requires_grad) if functions._parameters else tensor
    else:
        raise ValueError(f"'{tensor_name}' is made from several tensors, so pass leave_parametrized=True.")

    base = type_before_parametrizations(module)
    del module.parametrizations[tensor_name]
    if module.parametrizations:
        module.__class__ = _class_with_properties(base, module.parametrizations)
    else:
        del module.parametrizations
        module.__class__ = base
    _own(module, tensor_name, tensor)
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether the named tensor is computed by a parametrization. With no name, whether any is."""
    names = module._modules.get("parametrizations")
    return isinstance(names, ModuleDict) and (len(names) > 0 if tensor_name is None else tensor_name in names)


def type_before_parametrizations(module: Module) -> type[Any]:
    """The class that the module was made with."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


@contextmanager
def cached() -> Iterator[None]:
    """Inside this block each tensor is computed once, however often it is read (as by a recurrent layer)."""
    outer = _cache.get()
    token = _cache.set({} if outer is None else outer)
    try:
        yield
    finally:
        _cache.reset(token)


def _class_with_properties(base: type[Any], names: Iterable[str]) -> type[Any]:
    def reduce(module: Module, protocol: int) -> tuple[Any, ...]:
        # Pickle finds classes by name, and this one is in no file, so we tell it how to make it again.
        return _blank_module, (base, list(module.parametrizations)), vars(module)

    properties = {name: _computed_property(name) for name in names}
    return type(f"Parametrized{base.__name__}", (base,), {**properties, "__reduce_ex__": reduce})


def _blank_module(base: type[Any], names: list[str]) -> object:
    return object.__new__(_class_with_properties(base, names))


def _computed_property(name: str) -> property:
    def compute(module: Module) -> Any:
        functions, cache = module.parametrizations[name], _cache.get()
        if cache is None:
            return functions()
        if functions not in cache:
            cache[functions] = functions()
        return cache[functions]

    def assign(module: Module, value: Tensor) -> None:
        module.parametrizations[name].right_inverse(value)

    return property(compute, assign)


def _own(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _require_alike(result: object, before: Tensor) -> None:
    if not isinstance(result, Tensor) or (result.shape, result.dtype) != (before.shape, before.dtype):
        raise ValueError(
            f"A parametrization must return a tensor that keeps the shape {before.shape} and the dtype "
            f"{before.dtype}. Pass unsafe=True if the change is meant."
        )
