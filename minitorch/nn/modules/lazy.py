"""Layers that learn their input size from their first input. Mirrors `torch.nn.modules.lazy`.

Such a layer starts with uninitialized parameters. Its first call gives them a shape, and then the
layer changes its own class to the ordinary one, so that later calls pay nothing.
"""

from __future__ import annotations

from typing import Any, ClassVar

from minitorch.nn.modules.module import Module
from minitorch.nn.parameter import is_lazy

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin(Module):
    """List this before the ordinary layer among the bases, and write `initialize_parameters`."""

    cls_to_become: ClassVar[type[Module] | None] = None

    _awaits_first_call = True

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize the parameters, given the arguments of the first call.

        They may have their shapes already, if a `state_dict` has been loaded.
        """
        raise NotImplementedError(f"The lazy module {self._get_name()} must define initialize_parameters.")

    def has_uninitialized_params(self) -> bool:
        """Whether any of this module's own parameters or buffers is still without a shape."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._awaits_first_call:
            return super().__call__(*args, **kwargs)
        self.initialize_parameters(*args, **kwargs)
        if self.has_uninitialized_params():
            raise RuntimeError(f"initialize_parameters left {self._get_name()} not fully initialized.")
        self._awaits_first_call = False
        if self.cls_to_become is not None:
            self.__class__ = self.cls_to_become  # type: ignore[assignment]
        return self(*args, **kwargs)
