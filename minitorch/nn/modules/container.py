"""Lists and dictionaries that a module can see into. Mirrors `torch.nn.modules.container`.

A module registers only what is assigned to it directly, so layers kept in a plain list would never be
trained, saved or moved. Each container here is a module that registers its items, under their index
or key.
"""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from itertools import count, groupby
from typing import Any, Self, SupportsIndex, overload

from minitorch import Tensor
from minitorch.nn.modules.module import Module
from minitorch.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


def _position(index: SupportsIndex, length: int) -> int:
    index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for a container of {length} items.")
    return index % length


class _ModuleSequence(Module):
    """The list methods that `Sequential` and `ModuleList` share."""

    _modules: dict[str, Any]

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules.values())

    @overload
    def __getitem__(self, idx: slice) -> Self: ...
    @overload
    def __getitem__(self, idx: SupportsIndex) -> Module: ...
    def __getitem__(self, idx: SupportsIndex | slice) -> Module:
        if isinstance(idx, slice):
            return self._slice(idx)
        module: Module = self._modules[self._name_at(idx)]
        return module

    def __setitem__(self, idx: SupportsIndex, module: Module) -> None:
        setattr(self, self._name_at(idx), module)

    def __delitem__(self, idx: SupportsIndex | slice) -> None:
        modules = list(self)
        del modules[idx]
        self._renumber(modules)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        # A slice of a Sequential keeps its numbers, so the next one may be taken.
        name = next(str(number) for number in count(len(self)) if str(number) not in self._modules)
        self.add_module(name, module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add several modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before position `index`, and number them all again."""
        if not -len(self) <= index <= len(self):
            raise IndexError(f"index {index} is out of range for a container of {len(self)} items.")
        if not isinstance(module, Module):
            raise TypeError(f"cannot insert a {type(module).__name__}, which is not a Module.")
        modules = list(self)
        modules.insert(index, module)
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Module:
        """Remove and return the module at a position, and number the rest again."""
        removed = self[key]
        del self[key]
        return removed

    def _name_at(self, index: SupportsIndex) -> str:
        return list(self._modules)[_position(index, len(self))]

    def _renumber(self, modules: list[Module]) -> None:
        self._modules = {str(position): module for position, module in enumerate(modules)}

    def _slice(self, positions: slice) -> Self:
        raise NotImplementedError


class Sequential(_ModuleSequence):
    """Calls its modules in order, each on the output of the last. One `OrderedDict` gives them names."""

    def __init__(self, *args: Module | OrderedDict[str, Module]) -> None:
        super().__init__()
        named: Iterable[tuple[Any, Any]] = enumerate(args)
        if len(args) == 1 and isinstance(args[0], OrderedDict):
            named = args[0].items()
        elif len(args) == 1 and isinstance(args[0], Iterable) and not isinstance(args[0], Module):
            raise TypeError(
                f"{type(args[0]).__name__} is not a Module subclass. Write Sequential(*layers), with a star, "
                "or name the layers in an OrderedDict."
            )
        for name, module in named:
            self.add_module(str(name), module)

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            input = module(input)
        return input

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"Only a Sequential can be added to a Sequential, not a {type(other).__name__}.")
        return Sequential(*self, *other)

    def __mul__(self, times: int) -> Sequential:
        """Repeat the same layers, so that the repeats share their weights."""
        if operator.index(times) < 1:
            raise ValueError(f"A Sequential can be repeated only a positive number of times, not {times}.")
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def __imul__(self, times: int) -> Self:
        return self.extend((self * times)[len(self) :])

    def _slice(self, positions: slice) -> Self:
        return type(self)(OrderedDict(list(self._modules.items())[positions]))


class ModuleList(_ModuleSequence):
    """A list of modules. It has no `forward`: the module that holds it decides how to call them."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _slice(self, positions: slice) -> Self:
        return type(self)(list(self)[positions])

    def _describe_children(self) -> list[str]:
        """A run of layers that print alike takes one line, such as `(0-11): 12 x Block(...)`."""
        lines, start = [], 0
        for text, run in groupby(map(repr, self)):
            length = len(list(run))
            label = f"({start}):" if length == 1 else f"({start}-{start + length - 1}): {length} x"
            lines.append(f"{label} {text}")
            start += length
        return lines


class ModuleDict(Module):
    """A dictionary of modules, in the order in which they were added."""

    _modules: dict[str, Any]

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: str) -> bool:
        return key in self._modules

    def __getitem__(self, key: str) -> Module:
        module: Module = self._modules[key]
        return module

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def keys(self) -> KeysView[str]:
        return self._modules.keys()

    def values(self) -> ValuesView[Module]:
        return self._modules.values()

    def items(self) -> ItemsView[str, Module]:
        return self._modules.items()

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Add or replace modules, from a mapping or from (key, module) pairs."""
        for key, module in dict(modules).items():
            self[key] = module

    def pop(self, key: str) -> Module:
        """Remove and return a module."""
        module = self[key]
        del self[key]
        return module

    def clear(self) -> None:
        self._modules.clear()


def _as_parameter(value: Any) -> Any:
    return Parameter(value) if isinstance(value, Tensor) and not isinstance(value, Parameter) else value


def _describe_item(key: object, value: object, by_legacy_type: bool) -> str:
    if not isinstance(value, Tensor):
        return f"  ({key}): Object of type: {type(value).__name__}"
    label = "Parameter" if isinstance(value, Parameter) else "Tensor"
    kind = value.type() if by_legacy_type else value.dtype
    size = "x".join(map(str, value.size()))
    place = f" ({value.device})" if value.is_cuda else ""
    return f"  ({key}): {label} containing: [{kind} of size {size}{place}]"


class ParameterList(Module):
    """A list of parameters. A plain tensor that is put in it becomes one."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.extend(values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, idx: SupportsIndex | slice) -> Any:
        if isinstance(idx, slice):
            return type(self)(list(self)[idx])
        return getattr(self, str(_position(idx, len(self))))

    def __setitem__(self, idx: SupportsIndex, param: Any) -> None:
        setattr(self, str(_position(idx, len(self))), _as_parameter(param))

    def __iadd__(self, parameters: Iterable[Any]) -> Self:
        return self.extend(parameters)

    def append(self, value: Any) -> Self:
        """Add a parameter at the end."""
        setattr(self, str(len(self)), _as_parameter(value))
        self._size += 1
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Add several parameters at the end."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList takes an iterable of tensors, not one Tensor. Put it in a list.")
        for value in list(values):
            self.append(value)
        return self

    def extra_repr(self) -> str:
        return "\n".join(_describe_item(i, value, by_legacy_type=False) for i, value in enumerate(self))


class ParameterDict(Module):
    """A dictionary of parameters. A plain tensor that is put in it becomes one."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}  # a set that remembers its order
        if parameters is not None:
            self.update(parameters)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, _as_parameter(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def keys(self) -> KeysView[str]:
        return self._keys.keys()

    def values(self) -> Iterator[Any]:
        return (self[key] for key in self)

    def items(self) -> Iterator[tuple[str, Any]]:
        return ((key, self[key]) for key in self)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._keys else default

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, parameters: Any) -> None:
        """Add or replace parameters. As in torch, those of a plain dict go in by sorted key."""
        given = dict(parameters)
        needs_sorting = isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict)
        for key in sorted(given) if needs_sorting else given:
            self[key] = given[key]

    def pop(self, key: str) -> Any:
        """Remove and return a parameter."""
        value = self[key]
        del self[key]
        return value

    def clear(self) -> None:
        for key in list(self):
            del self[key]

    def copy(self) -> ParameterDict:
        """Another dictionary of the same parameter objects."""
        return ParameterDict(self)

    def extra_repr(self) -> str:
        return "\n".join(_describe_item(key, value, by_legacy_type=True) for key, value in self.items())
