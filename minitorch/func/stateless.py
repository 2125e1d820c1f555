"""A module as a pure function of its parameters, like `functional_call` in `torch.func`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, MutableMapping, Sequence
from itertools import chain
from typing import Any

import minitorch
from minitorch import Tensor
from minitorch.nn import Module

_ABSENT: Any = object()


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: dict[str, Tensor] | Sequence[dict[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a module with these tensors in place of its own, by the names of its `state_dict`.

    With `tie_weights`, a tensor that the module has under several names is replaced under all of them.
    With `strict`, the names must be exactly the module's.
    """
    given = _merged(parameter_and_buffer_dicts)
    own = dict(
        chain(module.named_parameters(remove_duplicate=False), module.named_buffers(remove_duplicate=False))
    )
    tensors = _with_tied(given, own) if tie_weights else given
    if strict and tensors.keys() != own.keys():
        raise RuntimeError(
            f"functional_call: with strict=True the names must be those of {type(module).__name__}. "
            f"Unexpected key(s): {sorted(tensors.keys() - own.keys())}. "
            f"Missing key(s): {sorted(own.keys() - tensors.keys())}."
        )
    places = {name: _place(module, name, tensor) for name, tensor in tensors.items()}
    originals = {name: holder.get(key, _ABSENT) for name, (holder, key) in places.items()}
    try:
        for name, (holder, key) in places.items():
            holder[key] = tensors[name]
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **kwargs or {})
    finally:
        for name, (holder, key) in places.items():
            if name in given and holder.get(key, _ABSENT) is not _ABSENT:
                given[name] = holder[key]  # forward may have assigned a new buffer
        for name, (holder, key) in places.items():
            if originals[name] is _ABSENT:
                holder.pop(key, None)
            else:
                holder[key] = originals[name]


def _merged(dicts: dict[str, Tensor] | Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
    if isinstance(dicts, dict):
        return dicts
    if not isinstance(dicts, (list, tuple)) or not all(isinstance(each, dict) for each in dicts):
        raise ValueError(
            "functional_call: expected a dict of tensors, or a list or tuple of dicts, not "
            f"{type(dicts).__name__}. Write dict(module.named_parameters())."
        )
    if repeated := [name for name, count in Counter(chain(*dicts)).items() if count > 1]:
        raise ValueError(f"functional_call: {repeated} appeared in multiple dictionaries; keep one of each")
    return {name: tensor for each in dicts for name, tensor in each.items()}


def _with_tied(given: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> dict[str, Tensor]:
    chosen: dict[Tensor, str] = {}  # for each of the module's tensors, a name under which it is replaced
    for name in given:
        if name in own and given[first := chosen.setdefault(own[name], name)] is not given[name]:
            raise ValueError(
                f"functional_call got multiple values for {first!r} and {name!r}, which are tied. "
                "Pass one of them, or tie_weights=False."
            )
    return {name: given[chosen[tensor]] for name, tensor in own.items() if tensor in chosen} | dict(given)


def _place(module: Module, name: str, tensor: object) -> tuple[MutableMapping[str, Any], str]:
    """The dictionary that holds a dotted name, and the key there. Going round `setattr` allows any tensor."""
    path, _, key = name.rpartition(".")
    owner = module.get_submodule(path)
    holders: list[MutableMapping[str, Any]] = [owner._parameters, owner._buffers]
    if not (tensor is None or isinstance(tensor, Tensor)):
        raise TypeError(f"functional_call: {name!r} must be a Tensor, not {type(tensor).__name__}")
    if key in owner._modules:
        raise TypeError(f"functional_call: {name!r} is a module, not a Tensor; name its parameters")
    return next((holder for holder in holders if key in holder), vars(owner)), key


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of modules of one class, stacked for `vmap` to run as an ensemble."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError(
            "stack_module_state: expected at least one model, all of the same class and training mode"
        )

    def stacked(states: list[dict[str, Any]]) -> dict[str, Tensor]:
        return {
            name: minitorch.stack([state[name].detach() for state in states]).requires_grad_(
                first.requires_grad
            )
            for name, first in states[0].items()
        }

    return (
        stacked([dict(model.named_parameters()) for model in models]),
        stacked([dict(model.named_buffers()) for model in models]),
    )
