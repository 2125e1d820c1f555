"""A model as a program that can be saved, and run without the model's code. Like `torch.export`.

`recording` traces one run, `capture` and `sizes` find what holds for other sizes, `program` runs the result,
and `encoding` and `files` store it. `jit.trace` and `onnx.export` are built on the same parts.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from minitorch import Tensor
from minitorch.core.missing import explain_attributes
from minitorch.dispatch import Args, Kwargs
from minitorch.export import files
from minitorch.export.capture import Capture, FreeAxes
from minitorch.export.program import ProgramModule
from minitorch.export.recording import Call
from minitorch.export.sizes import Dim, Irregular
from minitorch.nn import Module
from minitorch.utils._pytree import tree_leaves

__all__ = ["Dim", "ExportedProgram", "export", "load", "save"]


class ExportedModule(ProgramModule):
    """What `ExportedProgram.module()` gives."""

    def train(self, mode: bool = True) -> Self:
        if mode != self.training:
            raise NotImplementedError(
                "An exported program keeps its mode: call train() or eval() before export"
            )
        return self


class ExportedProgram:
    """A graph, and the parameters and buffers that it shares with the model that it came from."""

    def __init__(self, module: ProgramModule) -> None:
        self._module = module
        self.graph = module.graph
        self.state_dict = module.state_dict(keep_vars=True)
        self.range_constraints = module._program.dims
        self.parameters, self.named_parameters = module.parameters, module.named_parameters
        self.buffers, self.named_buffers = module.buffers, module.named_buffers

    def module(self) -> Module:
        """A module that runs the program, and can be trained."""
        source = self._module
        return ExportedModule(source._program, source._tensors(), source._unsaved, source.training)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("Unable to call ExportedProgram directly: call its `.module()` instead.")

    def __str__(self) -> str:
        return "\n".join([*(f"for {dim}" for dim in self.range_constraints.values()), str(self.graph)])


def export(
    mod: Module,
    args: Args,
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Kwargs | Sequence[Any] | None = None,
    strict: bool = False,
    preserve_module_call_signature: Sequence[str] = (),
    prefer_deferred_runtime_asserts_over_guards: bool = False,
) -> ExportedProgram:
    """Capture what a module does with arguments like these. The last three options are ignored.

    `dynamic_shapes` mirrors the arguments, by name or in order, with `{0: Dim("batch")}` for a tensor whose
    first size is free, or None.
    """
    if not isinstance(mod, Module):
        raise ValueError(f"Expected `mod` to be an instance of `nn.Module`, got {type(mod).__name__}")
    if not isinstance(args, tuple):
        raise TypeError(
            f"Expecting `args` to be a tuple of example inputs such as (x,), not {type(args).__name__}"
        )
    call = Call.of(mod, args, dict(kwargs or {}))
    return exported(mod, call, free_axes(call, dynamic_shapes))


def exported(model: Module, call: Call, free: FreeAxes) -> ExportedProgram:
    """`export`, once its arguments are read."""
    try:
        return ExportedProgram(
            Capture(model, call).flexible(free, "To free a size, export with dynamic_shapes.")
        )
    except Irregular as error:
        raise RuntimeError(
            f"Cannot export with these sizes free: {error}. Fix the size, narrow its range with "
            "Dim(name, min=..., max=...), or give sizes that must be equal the same name."
        ) from error.__cause__


def free_axes(call: Call, dynamic_shapes: Any) -> FreeAxes:
    """Read `dynamic_shapes`."""
    free: dict[str, dict[int, Dim]] = {}
    for (name, tensor), spec in zip(call.tensors().items(), _specs(call.arguments, dynamic_shapes)):
        for axis, dim in spec.items() if isinstance(spec, dict) else enumerate(spec or ()):
            if not isinstance(axis, int) or not -tensor.ndim <= axis < tensor.ndim:
                raise ValueError(
                    f"{name!r} has {tensor.ndim} dimensions, so dimension {axis!r} cannot be free"
                )
            if isinstance(dim, str):
                dim = Dim(f"size{tensor.size(axis)}_{axis % tensor.ndim}" if dim == Dim.AUTO else dim)
            if isinstance(dim, Dim):
                free.setdefault(name, {})[axis % tensor.ndim] = dim
            elif dim not in (None, tensor.size(axis)):
                raise ValueError(f"dimension {axis} of {name!r} takes a Dim, None or its size, not {dim!r}")
    return free


def _specs(argument: Any, spec: Any) -> Iterator[Any]:
    """The part of `dynamic_shapes` for each tensor in an argument."""
    parts = list(argument.values()) if isinstance(argument, dict) else argument
    if isinstance(spec, dict) and isinstance(argument, dict) and spec.keys() <= argument.keys():
        spec = [spec.get(key) for key in argument]
    if spec is None or (isinstance(argument, Tensor) and isinstance(spec, dict | tuple | list)):
        yield from (spec for each in tree_leaves(argument) if isinstance(each, Tensor))
    elif isinstance(parts, tuple | list) and isinstance(spec, tuple | list) and len(parts) == len(spec):
        for part, its_spec in zip(parts, spec):
            yield from _specs(part, its_spec)
    else:
        wanted = list(argument) if isinstance(argument, dict) else type(argument).__name__
        raise ValueError(
            f"dynamic_shapes must mirror the arguments, but has {spec!r} for {wanted}. "
            "For one input with a free batch size, write ({0: Dim('batch')},)."
        )


def save(
    ep: ExportedProgram,
    f: files.File,
    *,
    extra_files: dict[str, Any] | None = None,
    opset_version: dict[str, int] | None = None,
    pickle_protocol: int = 2,
) -> None:
    """Write a program to a path or a binary file. The last two options are ignored."""
    if not isinstance(ep, ExportedProgram):
        raise TypeError(f"'ep' must be an ExportedProgram, not {type(ep).__name__}: call export() first")
    files.write(ep._module, f, extra_files)


def load(
    f: files.File,
    *,
    extra_files: dict[str, Any] | None = None,
    expected_opset_version: dict[str, int] | None = None,
) -> ExportedProgram:
    """Read a saved program, and fill `extra_files` with those saved beside it. No code in the file runs."""
    module, extras = files.read(f)
    if extra_files is not None:
        extra_files.update(extras)
    return ExportedProgram(module)


if not TYPE_CHECKING:
    __getattr__ = explain_attributes(__name__)
