"""What `weight_norm` and `spectral_norm` share: a hook that computes a weight afresh before each call.

The parameter is taken out of the module, and a plain attribute of the same name stands in for it.
"""

from __future__ import annotations

from dataclasses import dataclass

from minitorch import Tensor
from minitorch.nn.modules.module import Module
from minitorch.nn.parameter import Parameter, is_lazy


@dataclass
class WeightHook:
    """A forward pre-hook that sets the module's attribute `name` to `compute_weight(module)`."""

    name: str

    def compute_weight(self, module: Module) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, args: object) -> None:
        setattr(module, self.name, self.compute_weight(module))

    def attach(self, module: Module, first_value: Tensor) -> None:
        """Take the parameter's place. `first_value` is what the attribute holds until the first call."""
        delattr(module, self.name)
        setattr(module, self.name, first_value)
        module.register_forward_pre_hook(self)

    @classmethod
    def original(cls, module: Module, name: str) -> Parameter:
        """The parameter that is about to be replaced."""
        if cls._find(module, name) is not None:
            raise RuntimeError(f"'{name}' already has a {cls.__name__} hook, and cannot have two.")
        weight = module.get_parameter(name)
        if is_lazy(weight):
            raise ValueError(f"'{name}' is uninitialized. Call the module once before normalising it.")
        return weight

    @classmethod
    def remove(cls, module: Module, name: str, suffixes: tuple[str, ...]) -> None:
        """Drop the hook and its tensors, and put back a parameter with the weight's present value."""
        key = cls._find(module, name)
        if key is None:
            raise ValueError(f"A {cls.__name__} hook for '{name}' was not found in {module._get_name()}.")
        hook = module._forward_pre_hooks.pop(key)
        assert isinstance(hook, cls)
        setattr(module, name, Parameter(hook.compute_weight(module).detach()))
        for suffix in suffixes:
            delattr(module, f"{name}_{suffix}")

    @classmethod
    def _find(cls, module: Module, name: str) -> int | None:
        hooks = module._forward_pre_hooks.items()
        return next((key for key, hook in hooks if isinstance(hook, cls) and hook.name == name), None)
