"""Real torch, in a process where its name is taken.

torch imports parts of itself while it runs, and would get ours. So its modules are kept aside, and change
places with ours in `sys.modules` for the length of each call.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import minitorch


class Oracle:
    """Holds real torch. Use `library` only inside `with oracle.active()`."""

    def __init__(self) -> None:
        self.library: Any = importlib.import_module("torch")
        if self.library is minitorch:
            raise RuntimeError("The check needs real torch, so it must start before alias_as_torch().")
        self._aside: dict[str, ModuleType] = {}
        self._names: list[str] = []
        self._module_count = 0

    def swap(self) -> None:
        """Exchange the modules named `torch` and `torch.*` with those kept aside."""
        if len(sys.modules) != self._module_count:  # searching is slow, and needed only after an import
            self._names = [name for name in list(sys.modules) if name.partition(".")[0] == "torch"]
        leaving = {name: sys.modules.pop(name) for name in self._names}
        sys.modules.update(self._aside)
        self._names, self._aside, self._module_count = list(self._aside), leaving, len(sys.modules)

    @contextlib.contextmanager
    def active(self) -> Iterator[Any]:
        """Let `torch` mean real torch."""
        self.swap()
        try:
            yield self.library
        finally:
            self.swap()
