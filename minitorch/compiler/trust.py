"""Which code a trace may run without looking inside it. Dynamo keeps such lists in its `trace_rules`.

Everything here is a list of what is allowed: what nobody has thought about ends a trace, and runs eagerly.
"""

from __future__ import annotations

import sys
import sysconfig
import types
from typing import Any

import numpy as np

from minitorch import Tensor
from minitorch.nn import Module

# Their functions compute a result from their arguments and do nothing else, but for those named below.
PURE_PACKAGES = frozenset(
    "_abc _collections _functools _operator _typing abc builtins cmath contextlib enum functools itertools "
    "math numpy operator typing".split()
)
_IMPURE_NAMES = frozenset(
    "__import__ breakpoint dir eval exec globals id input open print "
    "fromfile fromregex genfromtxt load loadtxt memmap save savetxt savez savez_compressed".split()
)

# The parts of minitorch whose only effects are the ops that they run, but for the functions named below.
_OPS = (
    "_autocast",
    "_compat",
    "_properties",
    "_storage",
    "_tensor",
    "core",
    "dispatch",
    "front_door",
    "ops",
    "overrides",
    "kernels",
    "_runtime",
    "tape",
)
# These also read attributes of the user's objects.
_LAYERS = ("distributions", "nn", "vision.models", "vision.transforms")
_TRACEABLE = (
    *_OPS,
    *_LAYERS,
    *(
        "_graph",
        "_settings",
        "amp.autocast_mode",
        "autograd.function",
        "autograd.grad_mode",
        "compiler",
        "cuda._backend",
        "cuda.amp",
    ),
    *("autograd.gradients", "cuda.devices", "jit", "linalg", "profiler.recorder", "special", "utils._pytree"),
    *("fft", "_spectrograms"),
)
_UNTRACEABLE = {
    name: reason
    for reason, names in {
        "runs backward": "BackwardPass.__init__",
        "uses `.grad`": "get_grad set_grad clear_grads retain_grad",
        "asks for or sets the number of threads": "get_num_threads set_num_threads",
        "registers a hook": "add_hook",
        "points a tensor at other memory": "set_data set_ resize_",
        "reads a tensor's memory in Python": "TensorBase._array TensorProperties.data_ptr Tensor.storage "
        "TensorProperties.untyped_storage TensorProperties.storage_offset TensorProperties._version",
    }.items()
    for name in names.split()
}
_STORAGES = ("_storage", "core.storage", "_compat.typed_storage")
_ABOUT_HISTORY = ("Tensor.grad_fn", "Tensor.is_leaf", "Tensor._base")  # fine for the library to ask
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "<frozen ")


def _is_within(module: str, parts: tuple[str, ...]) -> bool:
    return any(f"{module}.".startswith(f"minitorch.{part}.") for part in parts)


def is_library_module(name: str) -> bool:
    """Whether the module of this name is part of minitorch."""
    return name.partition(".")[0] == "minitorch"


def is_library(value: Any) -> bool:
    """Whether this is a module or a class of minitorch."""
    if isinstance(value, types.ModuleType):
        return is_library_module(value.__name__)
    return isinstance(value, type) and is_library_module(str(value.__module__))


def is_layer_module(name: str) -> bool:
    """Whether the code of this module of ours reads attributes that a user may set, such as `dropout.p`."""
    return _is_within(name, _LAYERS)


def is_standard(module: str, filename: str) -> bool:
    """Whether this code comes with Python."""
    return module.partition(".")[0] in sys.stdlib_module_names and filename.startswith(_STANDARD_LIBRARY)


def objection(module: str, function: str, called_by_user: bool) -> str | None:
    """Why a graph cannot stand in for a call of this function of minitorch, if it cannot."""
    if function in _UNTRACEABLE:
        return f"it {_UNTRACEABLE[function]}"
    if called_by_user and function in _ABOUT_HISTORY:
        return "it looks at a tensor's history"
    stateful = _is_within(module, ("ops.generator", "nn.parallel")) or (
        called_by_user and _is_within(module, _STORAGES)
    )
    if stateful or not (module == "minitorch" or _is_within(module, _TRACEABLE)):
        return f"it calls {module}.{function}, which does more than run ops"
    return None


def is_native(cls: type) -> bool:
    """Whether a class is written in C, so that its instances may hold more than their attributes."""
    made_at_run_time = cls.__flags__ & (1 << 9)  # Py_TPFLAGS_HEAPTYPE
    return not made_at_run_time or isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)


def is_pure(value: Any) -> bool:
    """Whether this is a function, a C class or a constant of minitorch that need not be looked into."""
    if isinstance(value, (np.ufunc, types.MethodDescriptorType, types.WrapperDescriptorType)):
        return True
    if isinstance(value, (Tensor, Module, tuple)):
        return False
    if (
        _is_within(str(type(value).__module__), (*_OPS, "_graph", "compiler"))
        or type(value).__module__ == "typing"
    ):
        return True
    if isinstance(value, types.FunctionType):
        module = value.__globals__.get("__name__", "")
        if is_library_module(module):
            return True  # the watcher sees what it calls
        if module.partition(".")[0] != "numpy":
            return False  # it may close over the user's objects
    elif isinstance(value, types.BuiltinFunctionType):
        owner = value.__self__
        if isinstance(owner, type):
            return is_pure(owner)
        module = value.__module__ if owner is None or isinstance(owner, types.ModuleType) else ""
    elif isinstance(value, type) or type(value).__name__ == "_ArrayFunctionDispatcher":
        module = "builtins" if value.__module__ in ("collections", "types") else value.__module__
    else:
        return False
    package, _, inner = (module or "").partition(".")
    return package in PURE_PACKAGES and not inner.startswith("random") and value.__name__ not in _IMPURE_NAMES
