"""`compile`: trace a function's ops once, fuse them into a few kernels, and run those from then on.

PyTorch does this in three parts, and these files follow them:

    Dynamo        what ran, and when that holds   frontend, capture, watcher, snapshot, patches, guards,
                                                  trust
    AOTAutograd   backward and aliasing           backward, outputs, executable
    Inductor      from a graph to kernels         decompositions, operations, fusion, codegen, build, program

The tracer and its graph are in `minitorch._graph`. The guide's chapter 13 follows one function through them.
docs/compile.md says what is assumed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast

from minitorch._compat.missing import explain_attributes
from minitorch._graph.tracer import Tracer
from minitorch.compiler.capture import Unsupported
from minitorch.compiler.frontend import (
    RECOMPILE_LIMIT,
    CompiledFunction,
    OptimizedModule,
    Options,
    call_module,
    compiled_function,
)
from minitorch.core.state import state
from minitorch.nn import Module
from minitorch.nn.modules import hooks

__all__ = [
    "Explanation",
    "Unsupported",
    "compile",
    "disable",
    "explain",
    "is_compiling",
    "is_exporting",
    "reset",
]

F = TypeVar("F", bound=Callable[..., Any])

_FUSES = {None: True, "inductor": True, "eager": False, "aot_eager": False}
_MODES = (None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | None = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
    disable: bool = False,
    recompile_limit: int | None = None,
    isolate_recompiles: bool = False,
    shapes_spec: object = None,
) -> Any:
    """A function or module that does the same as `model`, faster. It also works as a decorator.

    A call that no graph can stand in for runs eagerly, with a warning; with `fullgraph` it raises. So does
    one that needs a new trace after `recompile_limit` of them. The backends "eager" and "aot_eager" replay
    the graph without generating kernels. The other arguments are hints, and are ignored.
    """
    if backend not in _FUSES:
        raise RuntimeError(f"Invalid backend: {backend!r}; compile() has 'inductor', 'eager' and 'aot_eager'")
    if mode not in _MODES:
        raise RuntimeError(f"Unrecognized mode={mode}; compile() knows {', '.join(map(str, _MODES[1:]))}")
    chosen = Options(
        fullgraph, _FUSES[backend], RECOMPILE_LIMIT if recompile_limit is None else recompile_limit
    )

    def wrap(model: Callable[..., Any]) -> Any:
        if not callable(model) or isinstance(model, type):
            raise TypeError(f"compile() needs a function or an instance of a module, not {model!r}")
        if disable:
            return model
        return (
            OptimizedModule(model, chosen) if isinstance(model, Module) else compiled_function(model, chosen)
        )

    return wrap if model is None else wrap(model)


def compile_in_place(module: Module, **options: Any) -> None:
    """What `Module.compile` does."""
    compiled = compile(module, **options)
    if compiled is not module:
        module._compiled_call_impl = CompiledFunction(_call_uncompiled, compiled._compiled.options)


def _call_uncompiled(self: Module, /, *args: Any, **kwargs: Any) -> Any:
    return hooks.call_with_hooks(self, args, kwargs)


def disable(fn: F | None = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Keep a function or module out of graphs: a compiled function that calls it runs eagerly."""
    if fn is None:
        return functools.partial(disable, reason=reason)
    if isinstance(fn, Module):
        return _Disabled(fn)

    @functools.wraps(fn, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        _end_traces(getattr(fn, "__name__", "a function"))
        return fn(*args, **kwargs)

    return cast(F, call)


def _end_traces(name: str) -> None:
    for mode in state.modes:
        if type(mode) is Tracer:  # not those of `export`, which have no eager to fall back to
            mode.give_up(f"it calls {name}, which is under compiler.disable")


class _Disabled(OptimizedModule):
    def __init__(self, module: Module) -> None:
        super().__init__(module, Options())

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        _end_traces(type(self._orig_mod).__name__)
        return self._orig_mod(*args, **kwargs)


def is_compiling() -> bool:
    """Whether the code that asks is being traced."""
    return any(isinstance(mode, Tracer) and mode.recording for mode in state.modes)


def is_exporting() -> bool:
    """Whether the code that asks is being traced by `export`."""
    return any(isinstance(mode, Tracer) and mode.is_exporting for mode in state.modes)


def reset() -> None:
    """Forget the traces of all compiled functions. The kernels on disk stay."""
    for compiled in CompiledFunction.instances:
        compiled.entries.clear()


@dataclass(repr=False)
class Explanation:
    """What `compile` makes of one call. Print it."""

    sections: dict[str, str]  # the graphs before and after the passes, and the generated source
    reason: str | None  # why it runs eagerly instead, with the line

    def __repr__(self) -> str:
        if self.reason is not None:
            return f"It runs eagerly, because {self.reason}"
        return "\n\n".join(f"# {title}\n{text}" for title, text in self.sections.items())


def explain(model: Callable[..., Any]) -> Callable[..., Explanation]:
    """`explain(model)(*args)` makes the call once, and returns an `Explanation` in place of its result."""

    def call(*args: Any, **kwargs: Any) -> Explanation:
        function = model._orig_mod if type(model) is OptimizedModule else model
        if isinstance(function, Module):
            function, args = call_module, (function, *args)
        compiled = CompiledFunction(function, Options())
        compiled.has_warned = True
        compiled.trace(*args, **kwargs)
        _, executable, reason = compiled.entries[0]
        return Explanation(executable.describe() if executable else {}, reason)

    return call


if not TYPE_CHECKING:
    __getattr__ = explain_attributes(__name__)
